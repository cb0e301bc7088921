// The canvas: the graph, and what pointer and keys do to it.

import { ARROWS, keyed, refill, s } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { mayJoin, nodeOf } from "./draft.js";
import { GRID, HEIGHT, nodeAt, snap, WIDTH } from "./layout.js";
import { arrowHead, graph, nodeKey } from "./shapes.js";
import { Viewport } from "./viewport.js";

export const ROLE_DRAG_TYPE = "application/x-lingloom-role";

const DRAG_THRESHOLD = 3;

export class Canvas {
  /** The id of the node that an edge is being drawn from. */
  #source = null;
  #wire = s("path.wire");
  #plane = s("g");
  #isDrawing = false;

  /** `onOpen()` is called when Enter asks for the selection's settings. */
  constructor(session, onOpen) {
    Object.assign(this, { session, onOpen });
    const frame = { tabindex: -1, role: "application", "aria-label": t("Canvas") };
    this.element = s("svg.canvas", frame, s("defs", arrowHead()), this.#plane);
    this.viewport = new Viewport(this.element, this.#plane);
    const listeners = {
      pointerdown: (event) => this.#press(event),
      keydown: (event) => this.#key(event) && event.preventDefault(),
      wheel: (event) => this.#wheel(event),
      dragover: (event) => event.dataTransfer.types.includes(ROLE_DRAG_TYPE) && event.preventDefault(),
      drop: (event) => this.#drop(event),
      focusin: ({ target }) => this.#isDrawing || this.#focused(target),
    };
    for (const [type, listener] of Object.entries(listeners))
      this.element.addEventListener(type, listener, { passive: false });
    session.on("change", () => this.#draw());
    // The first size that the canvas gets is the one to fit the graph to.
    const sizing = new ResizeObserver(() => {
      this.fit();
      sizing.disconnect();
    });
    sizing.observe(this.element);
  }

  fit() {
    this.viewport.fit(this.session.draft);
  }

  focusSelection() {
    const shape = keyed(this.element, nodeKey(this.session.selection.node));
    if (shape) this.viewport.reveal(shape);
    (shape ?? this.element).focus({ preventScroll: true });
  }

  #draw() {
    const hadFocus = this.element.contains(document.activeElement);
    this.#isDrawing = true;
    refill(this.#plane, graph(this.session, nodeOf(this.session.draft, this.#source)), this.#wire);
    if (hadFocus && !this.element.contains(document.activeElement))
      this.element.focus({ preventScroll: true });
    this.#isDrawing = false;
  }

  #focused(shape) {
    if (shape === this.element) return;
    this.viewport.reveal(shape);
    if (!this.#source && !shape.matches(".missing")) this.session.select(selectionOf(shape));
  }

  #startEdge(id) {
    this.#source = id;
    this.#draw();
  }

  #endEdge(target) {
    const { draft, rules } = this.session;
    const source = nodeOf(draft, this.#source);
    this.#wire.removeAttribute("d");
    this.#startEdge(null);
    if (source && target && mayJoin(rules, source, target)) this.session.join([source.id, target.id]);
  }

  #move(id, x, y, gesture) {
    this.session.edit((draft) => (nodeOf(draft, id).position = { x: snap(x), y: snap(y) }), gesture);
  }

  #press(event) {
    if (event.button !== 0) return;
    event.preventDefault();
    const shape = event.target.closest(".node, .edge");
    const { node: id, edge } = shape ? selectionOf(shape) : {};
    const node = nodeOf(this.session.draft, id);
    // First, so that a field in the inspector hands in its text while its node is still selected.
    this.element.focus({ preventScroll: true });
    if (this.#source) return this.#endEdge(node);
    if (shape?.matches(".missing")) return this.session.join(edge);
    this.session.select(node ? { node: id } : edge ? { edge } : {});
    if (!node) return this.#drag(event, (move) => this.viewport.pan(move.movementX, move.movementY));
    keyed(this.element, nodeKey(id))?.focus({ preventScroll: true, focusVisible: false });
    return event.target.matches(".port") ? this.#dragEdge(event, node) : this.#dragNode(event, node);
  }

  #dragNode(press, { id, position }) {
    const start = this.viewport.pointOf(press);
    const gesture = Symbol("drag");
    this.#drag(press, (move) => {
      const { x, y } = this.viewport.pointOf(move);
      this.#move(id, position.x + x - start.x, position.y + y - start.y, gesture);
    });
  }

  #dragEdge(press, { id, position }) {
    this.#startEdge(id);
    const stretch = (move) => {
      const { x, y } = this.viewport.pointOf(move);
      this.#wire.setAttribute("d", `M${position.x + WIDTH} ${position.y + HEIGHT / 2}L${x} ${y}`);
    };
    this.#drag(press, stretch, (release) =>
      this.#endEdge(nodeAt(this.session.draft, this.viewport.pointOf(release))),
    );
  }

  #drag(press, onMove, onEnd = () => {}) {
    const { element } = this;
    let hasMoved = false;
    element.setPointerCapture(press.pointerId);
    element.onpointermove = (move) => {
      hasMoved ||= Math.hypot(move.clientX - press.clientX, move.clientY - press.clientY) > DRAG_THRESHOLD;
      if (hasMoved) onMove(move);
    };
    element.onpointerup = element.onpointercancel = (release) => {
      element.onpointermove = element.onpointerup = element.onpointercancel = null;
      onEnd(release);
    };
  }

  #wheel(event) {
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) this.viewport.zoom(Math.exp(-event.deltaY / 300), event);
    else this.viewport.pan(-event.deltaX, -event.deltaY);
  }

  #drop(event) {
    event.preventDefault();
    const { x, y } = this.viewport.pointOf(event);
    this.session.add({
      role: event.dataTransfer.getData(ROLE_DRAG_TYPE),
      position: { x: x - WIDTH / 2, y: y - HEIGHT / 2 },
    });
  }

  /** Returns whether the key was one of the canvas's. */
  #key({ key, target, shiftKey, ctrlKey, metaKey }) {
    const { session } = this;
    const node = nodeOf(session.draft, target.dataset.node);
    const actions = {
      Enter: () => this.#enter(target, node),
      Escape: () => (this.#source ? this.#endEdge(null) : session.select({})),
      Delete: () => session.removeSelected(),
      Backspace: () => session.removeSelected(),
      c: () => node && this.#startEdge(node.id),
      d: () => {
        session.duplicate();
        this.focusSelection();
      },
    };
    const action =
      key in ARROWS ? () => this.#nudge(node, ARROWS[key], shiftKey ? 5 * GRID : GRID) : actions[key];
    if (!action || ((ctrlKey || metaKey) && key !== "d")) return false;
    // Keys act on what has the focus, which Tab moves away from the selection while an edge is drawn.
    this.#focused(target);
    action();
    return true;
  }

  #enter(shape, node) {
    if (this.#source) {
      this.#endEdge(node);
      this.#focused(document.activeElement);
    } else if (shape.matches(".missing")) this.session.join(selectionOf(shape).edge);
    else this.onOpen();
  }

  #nudge(node, [right, down], step) {
    if (!node) return this.viewport.pan(-4 * right * step, -4 * down * step);
    this.#move(node.id, node.position.x + right * step, node.position.y + down * step, `nudge ${node.id}`);
    return this.viewport.reveal(keyed(this.element, nodeKey(node.id)));
  }
}

function selectionOf({ dataset: { node, source, target } }) {
  return node ? { node } : { edge: [source, target] };
}
