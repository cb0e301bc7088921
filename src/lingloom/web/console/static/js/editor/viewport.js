// Which part of the plane the canvas shows.

import { bounds } from "./layout.js";

const ZOOM = { least: 0.2, most: 2, fitted: 1.1 };
const PADDING = 32;

const within = (value, least, most) => Math.max(least, Math.min(most, value));

export class Viewport {
  x = 0;
  y = 0;
  scale = 1;

  /** `frame` is the SVG element, and `plane` the group in it that moves. */
  constructor(frame, plane) {
    Object.assign(this, { frame, plane });
  }

  /** Where a pointer event is on the plane. */
  pointOf({ clientX, clientY }) {
    const { left, top } = this.frame.getBoundingClientRect();
    return { x: (clientX - left - this.x) / this.scale, y: (clientY - top - this.y) / this.scale };
  }

  pan(right, down) {
    this.x += right;
    this.y += down;
    this.plane.setAttribute("transform", `translate(${this.x} ${this.y}) scale(${this.scale})`);
  }

  /** About the pointer of an event, or else the middle. */
  zoom(factor, event) {
    const { left, top, width, height } = this.frame.getBoundingClientRect();
    const fixed = this.pointOf(event ?? { clientX: left + width / 2, clientY: top + height / 2 });
    const growth = within(this.scale * factor, ZOOM.least, ZOOM.most) - this.scale;
    this.scale += growth;
    this.pan(-fixed.x * growth, -fixed.y * growth);
  }

  fit(draft) {
    const box = bounds(draft);
    const { clientWidth, clientHeight } = this.frame;
    const room = Math.min((clientWidth - 2 * PADDING) / box.width, (clientHeight - 2 * PADDING) / box.height);
    this.scale = within(room, ZOOM.least, ZOOM.fitted);
    this.x = clientWidth / 2 - (box.left + box.width / 2) * this.scale;
    this.y = clientHeight / 2 - (box.top + box.height / 2) * this.scale;
    this.pan(0, 0);
  }

  /** Pan just far enough to show a shape whole. */
  reveal(shape) {
    const [outer, inner] = [this.frame, shape].map((element) => element.getBoundingClientRect());
    const shift = (start, end) =>
      Math.max(0, outer[start] - inner[start]) + Math.min(0, outer[end] - inner[end]);
    this.pan(shift("left", "right"), shift("top", "bottom"));
  }
}
