// The admin API. The console reads and changes nothing by any other way.

import { languageQuery, t } from "./i18n.js";
import { site } from "./site.js";

let csrfToken = document.querySelector("meta[name=csrf-token]")?.content ?? "";

class Refusal extends Error {
  constructor({ error, issues = [] }) {
    super(error.message);
    this.code = error.code;
    this.issues = issues;
  }
}

/** A tag for paths, which escapes the values put into them. */
export function at(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export function address(path, query = {}) {
  const given = Object.entries({ ...query, ...languageQuery }).filter(([, value]) => (value ?? "") !== "");
  const joint = path.includes("?") ? "&" : "?";
  return site(`/api/admin${path}${given.length ? joint + new URLSearchParams(given) : ""}`);
}

export const api = {
  get: (path, query) => request("GET", address(path, query)),
  post: (path, body, headers) => request("POST", address(path), body, headers),
  put: (path, body, headers) => request("PUT", address(path), body, headers),
  delete: (path) => request("DELETE", address(path)),
};

/** A stored thing with its version. What is sent is refused if anyone has changed it since. */
export class Versioned {
  constructor(path) {
    this.path = path;
  }

  async load() {
    ({ reply: this.value, version: this.version } = await exchange("GET", address(this.path)));
    return this;
  }

  /** `below` is what the route adds to the thing's path. */
  async send(method, below, body) {
    const headers = { "If-Match": this.version };
    const { reply, version } = await exchange(method, address(this.path + below), body, headers);
    this.version = version;
    return reply;
  }
}

/** A file or form is sent as it is, and any other body as JSON. */
export const request = async (...call) => (await exchange(...call)).reply;

async function exchange(...call) {
  try {
    return await exchangeOnce(...call);
  } catch (error) {
    if (error.code !== "invalid_csrf_token") throw error;
    // The admin has signed in again in another tab.
    csrfToken = (await api.get("/bootstrap")).csrf_token;
    return exchangeOnce(...call);
  }
}

async function exchangeOnce(method, url, body, headers = {}) {
  const isJson = body?.constructor === Object;
  const response = await fetch(url, {
    method,
    headers: { "X-CSRF-Token": csrfToken, ...(isJson && { "Content-Type": "application/json" }), ...headers },
    body: isJson ? JSON.stringify(body) : body,
  }).catch(() => {
    throw new Error(t("The server cannot be reached. Check your network, then try again."));
  });
  const reply = await response.json().catch(() => null);
  if (response.ok) return { reply, version: response.headers.get("ETag") };
  if (response.status === 401) dispatchEvent(new CustomEvent("signedout", { detail: method }));
  const message = t("The server answered with HTTP {status}.", { status: response.status });
  throw new Refusal(reply?.error ? reply : { error: { code: `http_${response.status}`, message } });
}
