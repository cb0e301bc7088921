// Numbers and times, as the page's language writes them.

import { h } from "./dom.js";
import { language } from "./i18n.js";

const numbers = (options) => new Intl.NumberFormat(language, options).format;
const twoDigits = numbers({ maximumSignificantDigits: 2 });
const twoDecimals = numbers({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const relative = new Intl.RelativeTimeFormat(language, { numeric: "auto" });
const SECONDS_IN = { day: 86_400, hour: 3600, minute: 60 };

export const dates = (options) => {
  const format = new Intl.DateTimeFormat(language, options);
  return (time) => format.format(new Date(time));
};

export const count = numbers();
export const compact = numbers({ notation: "compact", maximumFractionDigits: 1 });
export const percent = numbers({ style: "percent", maximumFractionDigits: 1 });
export const moment = dates({ dateStyle: "medium", timeStyle: "medium" });

/** One call often costs less than a cent, so small sums keep two significant digits. */
export const money = (sum) => (sum > 0 && sum < 0.1 ? twoDigits(sum) : twoDecimals(sum));

export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 60_000) return `${+(ms / 1000).toFixed(1)} s`;
  if (ms < 3_600_000) return `${+(ms / 60_000).toFixed(1)} min`;
  return ms < 172_800_000 ? `${+(ms / 3_600_000).toFixed(1)} h` : `${Math.floor(ms / 86_400_000)} d`;
}

export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(size || 1) / 10));
  return `${+(size / 1024 ** power).toFixed(1)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

/** Such as "5 minutes ago", with the exact time on hover. Another program's time may be unreadable. */
export function when(time) {
  if (Number.isNaN(new Date(time).getTime())) return time;
  const seconds = (new Date(time) - Date.now()) / 1000;
  const unit = Object.keys(SECONDS_IN).find((name) => Math.abs(seconds) >= SECONDS_IN[name]);
  const text = unit
    ? relative.format(Math.round(seconds / SECONDS_IN[unit]), unit)
    : relative.format(0, "second");
  return h("time", { datetime: time, title: moment(time) }, text);
}
