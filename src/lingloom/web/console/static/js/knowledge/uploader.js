// Adding files and folders to a knowledge base, a batch at a time, and what came of each.

import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes, count } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { guardLeaving } from "../lib/router.js";
import { confirmed } from "../ui/dialog.js";
import { button, notice } from "../ui/parts.js";
import { showError } from "../ui/toast.js";
import { dropped, picked } from "./files.js";

const BATCH_BYTES = 2 * 1024 * 1024; // small, so that progress shows on a slow line

export function uploader(path, limits, { signal, onAdded }) {
  const report = h("div.stack", { role: "status", hidden: true });
  const stop = button(t("Stop"), () => (isStopped = true), { kind: "small", symbol: "stop" });
  const waiting = [];
  let [isBusy, isStopped] = [false, false];
  let outcome;

  /** Files that come while others are being sent join the queue. */
  async function add(files) {
    if (!isBusy) outcome = { total: 0, added: [], replaced: [], unchanged: [], skipped: [], incomplete: [] };
    outcome.total += files.length;
    for (const each of files) {
      const reason = whyNotSent(each.file, limits);
      if (reason) outcome.skipped.push({ document: each.name, reason });
      else waiting.push(each);
    }
    if (isBusy) return;
    [isBusy, isStopped] = [true, false];
    while (waiting.length && !isStopped && !signal.aborted) await send(nextBatch(waiting, limits));
    for (const { name } of waiting.splice(0)) outcome.skipped.push({ document: name, reason: t("Stopped.") });
    isBusy = false;
    fill(report, summary(outcome), details(outcome)).hidden = false;
  }

  async function send(batch) {
    fill(report, progress(outcome, batch[0].name, stop), details(outcome)).hidden = false;
    const form = new FormData();
    for (const { name, file } of batch) form.append("files", file, name);
    const reply = await api.post(`${path}/documents`, form).catch((error) => {
      const reason = `${error.message} ${t("If it is not listed below, add it again.")}`;
      return { skipped: batch.map(({ name }) => ({ document: name, reason })) };
    });
    for (const key of ["added", "replaced", "unchanged", "skipped", "incomplete"])
      outcome[key].push(...(reply[key] ?? []));
    if (!signal.aborted) onAdded(); // also after a failure, since only the reply may have been lost
  }

  const text = t("The files that have not been sent are left out.");
  if (!signal.aborted)
    guardLeaving(
      () => isBusy,
      () => confirmed({ title: t("Stop adding documents?"), text, label: t("Stop") }),
    );
  return h("section.card.padded", dropZone(limits, add, signal), report);
}

function whyNotSent(file, { max_bytes }) {
  if (!file) return t("The browser could not open it.");
  const limit = bytes(max_bytes);
  return file.size > max_bytes && t("It is over the limit of {limit}. Split it into parts.", { limit });
}

function nextBatch(waiting, { max_files }) {
  const batch = [waiting.shift()];
  let size = batch[0].file.size;
  while (waiting.length && batch.length < max_files && (size += waiting[0].file.size) <= BATCH_BYTES)
    batch.push(waiting.shift());
  return batch;
}

/** The whole page takes a drop, since the browser would leave it to show a file that missed. */
function dropZone({ suffixes, max_bytes }, add, signal) {
  const picker = (label, attributes) => {
    const onchange = () => {
      add(picked(input.files));
      input.value = "";
    };
    const input = h("input", { type: "file", hidden: true, onchange, ...attributes });
    return [input, button(label, () => input.click())];
  };
  const zone = h(
    "div.drop-zone",
    h("strong", t("Drop files and folders here")),
    h("small", t("{types}, up to {limit} each", { types: suffixes.join(" "), limit: bytes(max_bytes) })),
    h(
      "div.row",
      picker(t("Choose files"), { multiple: true }),
      picker(t("Choose a folder"), { webkitdirectory: true }),
    ),
  );
  for (const type of ["dragover", "dragleave", "drop"]) {
    const listener = (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      zone.classList.toggle("over", type === "dragover");
      if (type === "drop") dropped(event.dataTransfer).then(add).catch(showError);
    };
    addEventListener(type, listener, { signal });
  }
  return zone;
}

function progress({ total, added, unchanged, skipped }, name, stop) {
  const done = added.length + unchanged.length + skipped.length;
  const text = t("{done} of {total} files are done. Adding {name}…", {
    done: count(done),
    total: count(total),
    name,
  });
  return [
    h("div.row", h("small.apart", text), stop),
    h("progress", { max: total, value: done, "aria-hidden": "true" }),
  ];
}

function summary({ added, unchanged, skipped, incomplete }) {
  const counts = {
    added: count(added.length),
    unchanged: count(unchanged.length),
    skipped: count(skipped.length),
  };
  const isWhole = !skipped.length && !incomplete.length && added.length + unchanged.length > 0;
  return notice(
    isWhole ? "good" : "warn",
    t("{added} added, {unchanged} unchanged, {skipped} skipped.", counts),
  );
}

function details({ replaced, skipped, incomplete }) {
  const line = (name, text) => h("li", h("strong", name), " ", text);
  const lines = [
    ...[...skipped, ...incomplete].map(({ document, reason }) => line(document, reason)),
    ...replaced.map((name) => line(name, t("It replaced the document of that name."))),
  ];
  return lines.length > 0 && h("ul.upload-notes", lines);
}
