// The page that everyone but an admin gets.

import { request } from "./lib/api.js";
import { languageQuery } from "./lib/i18n.js";
import { otherLanguage, switchLanguage } from "./lib/preferences.js";
import { query, ROOT } from "./lib/router.js";
import { site } from "./lib/site.js";
import { clearProblems, showRefusal } from "./ui/fields.js";
import { button, onSubmit } from "./ui/parts.js";

const form = document.querySelector("form");
const { next = location.pathname } = query();
const provider = document.getElementById("provider");
if (provider) provider.search = new URLSearchParams({ next: next === `${ROOT}/sign-in` ? ROOT : next });

async function signIn() {
  clearProblems(form);
  await request("POST", site(`/login?${new URLSearchParams(languageQuery)}`), new URLSearchParams(new FormData(form)));
  location.replace(next.startsWith(`${ROOT}/`) && next !== `${ROOT}/sign-in` ? next : ROOT);
}

onSubmit(form, signIn, (error) => showRefusal(form, error));
document
  .querySelector("footer")
  .append(button(otherLanguage, switchLanguage, { kind: "quiet", symbol: "globe" }));
