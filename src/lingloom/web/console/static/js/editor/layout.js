// Where nodes stand, and the curves between them.

export const WIDTH = 176;
export const HEIGHT = 68;
export const GRID = 10;

const COLUMN = 260;
const ROW = 100;
const MAX_ROWS = 8;
const FARTHEST = 10_000;

export const snap = (value) => Math.max(-FARTHEST, Math.min(FARTHEST, Math.round(value / GRID) * GRID));

/** How many edges lead from one node to each that it reaches, itself included. */
export function distancesFrom(draft, id) {
  const distances = new Map([[id, 0]]);
  for (const [reached, distance] of distances) {
    for (const [source, target] of draft.edges) {
      if (source === reached && !distances.has(target)) distances.set(target, distance + 1);
    }
  }
  return distances;
}

/** Columns from left to right: by role, or by the distance from the entry node where there is one. */
export function arrange(draft, rules) {
  const roles = Object.keys(rules.roles);
  const distances = distancesFrom(draft, draft.entry_node);
  const rankOf = (node) =>
    rules.requires_edges ? roles.indexOf(node.role) : (distances.get(node.id) ?? distances.size);
  const ranks = [...new Set(draft.nodes.map(rankOf))].sort((a, b) => a - b);
  const columns = ranks.flatMap((rank) => split(draft.nodes.filter((node) => rankOf(node) === rank)));
  columns.forEach((nodes, column) => {
    nodes.forEach(
      (node, row) =>
        (node.position = { x: snap(column * COLUMN), y: snap((row - (nodes.length - 1) / 2) * ROW) }),
    );
  });
}

/** The first place from `near` downward that no node covers. */
export function freeSpot(draft, near = { x: 0, y: 0 }) {
  let { y } = near;
  const covers = ({ position }) => Math.abs(position.x - near.x) < WIDTH && Math.abs(position.y - y) < HEIGHT;
  while (draft.nodes.some(covers)) y += ROW;
  return { x: snap(near.x), y: snap(y) };
}

export function nodeAt(draft, { x, y }) {
  const margin = GRID;
  const holds = ({ position }) =>
    x > position.x - margin &&
    x < position.x + WIDTH + margin &&
    y > position.y - margin &&
    y < position.y + HEIGHT + margin;
  return draft.nodes.findLast(holds);
}

export function bounds(draft) {
  const [xs, ys] = ["x", "y"].map((axis) =>
    draft.nodes.length ? draft.nodes.map((node) => node.position[axis]) : [0],
  );
  const [left, top] = [Math.min(...xs), Math.min(...ys)];
  return { left, top, width: Math.max(...xs) + WIDTH - left, height: Math.max(...ys) + HEIGHT - top };
}

/** From side to facing side. Edges that run backward keep apart from those that run forward. */
export function curve(from, to) {
  const isAcross = Math.abs(to.x - from.x) > WIDTH;
  const sign = Math.sign(isAcross ? to.x - from.x : to.y - from.y) || 1;
  const shift = sign < 0 ? 16 : 0;
  const side = ({ x, y }, way, gap) =>
    isAcross
      ? [x + WIDTH / 2 + way * (WIDTH / 2 + gap), y + HEIGHT / 2 + shift]
      : [x + WIDTH / 2 + shift, y + HEIGHT / 2 + way * (HEIGHT / 2 + gap)];
  const [[x1, y1], [x2, y2]] = [side(from, sign, 0), side(to, -sign, 3)];
  const [midX, midY] = [(x1 + x2) / 2, (y1 + y2) / 2];
  return `M${x1} ${y1}C${isAcross ? [midX, y1, midX, y2] : [x1, midY, x2, midY]} ${x2} ${y2}`;
}

function split(nodes) {
  const rows = Math.ceil(nodes.length / Math.ceil(nodes.length / MAX_ROWS));
  return Array.from({ length: Math.ceil(nodes.length / rows) }, (_, index) =>
    nodes.slice(index * rows, (index + 1) * rows),
  );
}
