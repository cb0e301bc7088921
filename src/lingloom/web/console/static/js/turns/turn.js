// One turn as a timeline. While it is queued or running, it follows the server's events.
// While it waits for approvals it asks after them, and joins again once one is answered, here or elsewhere.

import { address, api, at } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { language, t } from "../lib/i18n.js";
import { keepFresh } from "../lib/live.js";
import { isAdmin } from "../lib/site.js";
import { notice, statusBadge } from "../ui/parts.js";
import { approvalView, recount } from "./approval.js";
import { callView, code } from "./call.js";
import { attachmentsView, citationsView } from "./sources.js";
import { said, stepView, tokensAndCost, workingView } from "./step.js";

export const isActive = ({ status }) => status === "queued" || status === "running";

/** Of a waiting turn: whether it waits for an approval or a client's result, and so for no answer. */
export const awaitsCall = ({ approvals, calls }) =>
  approvals.length > 0 || calls.some(({ state }) => state === "running");

const keyOf = (step) => `${step.round} ${step.try} ${step.call} ${step.node}`;

/**
 * `actions(turn)` gives the buttons for its present state. `onChange({steps, working, status})` is told of
 * each step that begins or ends. `isJoined` follows even a turn that seems to have ended.
 */
export function turnView(first, { signal, actions = () => null, onChange = () => {}, isJoined = false }) {
  const [header, timeline, ending] = [h("header.row"), h("ol"), h("div.stack")];
  const working = new Map();
  const calls = new Map();
  let leave = new AbortController();
  let turn;
  let steps;

  function frame(latest) {
    turn = latest;
    const about = [moment(turn.created_at), !isActive(turn) && tokensAndCost(turn)]
      .filter(Boolean)
      .join(" · ");
    fill(
      header,
      h("h2", t("Turn {turn}", turn)),
      statusBadge(turn.status),
      h("small.apart", about),
      actions(turn),
    );
    const open = isActive(turn) || !isAdmin ? [] : turn.approvals;
    const views = open.map((approval) => approvalView(approval, { onAnswer: join }));
    fill(ending, outcome(turn), views, open.length > 0 && watch(views));
  }

  /** Ends the following or watching so far, and gives the signal for the next. */
  function nextSignal() {
    leave.abort();
    leave = new AbortController();
    return AbortSignal.any([signal, leave.signal]);
  }

  function watch(views) {
    const { conversation, approvals } = turn;
    const until = nextSignal();
    return keepFresh(async () => {
      const open = (await api.get("/approvals", { conversation })).items.map(({ id }) => id);
      if (until.aborted || approvals.every(({ id }) => open.includes(id))) return;
      approvals.forEach(({ id }, index) => views[index].setOpen(open.includes(id)));
      join();
    }, until);
  }

  function showCall(call) {
    const view = callView(turn, call);
    if (calls.has(keyOf(call))) calls.get(keyOf(call)).replaceWith(view);
    else timeline.insertBefore(view, timeline.querySelector(".working"));
    calls.set(keyOf(call), view);
  }

  function begin(latest) {
    working.clear();
    calls.clear();
    steps = [...latest.steps];
    frame(latest);
    fill(timeline);
    const made = new Map(latest.calls.map((call) => [keyOf(call), call]));
    for (const step of steps) {
      if (!made.has(keyOf(step))) timeline.append(stepView(latest, step));
      else if (!calls.has(keyOf(step))) showCall(made.get(keyOf(step)));
    }
  }

  const handlers = {
    // Approvals are left to `end`: watching them would close these events.
    accepted: (event) => begin({ ...event.turn, steps: [], approvals: [] }),
    step_start(event) {
      working.get(keyOf(event))?.element.remove();
      working.set(keyOf(event), { node: event.node, ...workingView(event.node) });
      timeline.append(working.get(keyOf(event)).element);
      if (turn.status === "queued") frame({ ...turn, status: "running" });
    },
    progress: (event) => working.get(keyOf(event))?.text.append(event.text),
    tool_start(event) {
      if (!calls.has(keyOf(event))) showCall({ ...event, tool: event.text, state: "running" });
    },
    step_end({ step, tool_call }) {
      working.get(keyOf(step))?.element.remove();
      working.delete(keyOf(step));
      steps.push(step);
      if (tool_call) showCall(tool_call);
      else timeline.insertBefore(stepView(turn, step), timeline.querySelector(".working"));
    },
    end(event) {
      for (const { element } of working.values()) element.remove();
      frame(event.turn);
      recount();
      const recorded = new Set(turn.calls.map(keyOf));
      for (const [key, view] of calls) if (!recorded.has(key)) view.remove();
      turn.calls.forEach(showCall);
    },
  };

  function join() {
    follow(first, nextSignal(), (event) => {
      handlers[event.kind]?.(event);
      if (/^step_|^end|^accepted/.test(event.kind))
        onChange({ steps, working: [...working.values()], status: turn.status });
    });
  }

  begin(first);
  if (isJoined || isActive(first)) join();
  return h("article.turn", header, request(first), timeline, ending);
}

function request(turn) {
  const hasMetadata = Object.keys(turn.metadata).length > 0;
  return [
    said(t("Message"), turn.input),
    attachmentsView(turn),
    hasMetadata && code(t("Metadata"), JSON.stringify(turn.metadata)),
  ];
}

/** After a lost connection the browser joins again, and the events start over from `accepted`. */
function follow({ conversation, turn }, signal, onEvent) {
  if (signal.aborted) return;
  const source = new EventSource(address(at`/conversations/${conversation}/turns/${turn}/events`));
  signal.addEventListener("abort", () => source.close());
  source.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.kind === "end") source.close();
    onEvent(event);
  };
}

/** An earlier release stored only the English of a failure. */
function causeOf(error) {
  if (language === "en" || /\p{Script=Han}/u.test(error.message)) return error.message;
  return t("This turn failed ({code}). Its cause was recorded in English: {message}", error);
}

function outcome(turn) {
  const { status, text, error, limit } = turn;
  const unfinished = awaitsCall(turn) ? t("The answer so far") : t("Waiting for an answer to");
  return [
    error && notice("bad", causeOf(error)),
    limit && notice("warn", t("The turn reached its {limit}, and kept its work so far.", { limit })),
    text && said(status === "waiting" ? unfinished : t("Answer"), text, "answer"),
    citationsView(turn),
  ].filter(Boolean);
}
