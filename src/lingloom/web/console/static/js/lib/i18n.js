// Code holds the English text, and the console's zh.json holds the Chinese for it.

import { site } from "./site.js";

export const language = document.documentElement.lang;

const translations = language === "en" ? {} : await (await fetch(site("/admin/strings.json"))).json();

/** What a request adds to its query, so that the server words its reply in this language. */
export const languageQuery = language === "en" ? {} : { language };

/** Translate a text, and put `values` in place of the names in braces. */
export function t(text, values = {}) {
  const translated = Object.hasOwn(translations, text) ? translations[text] : text;
  return translated.replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole);
}

/** A word of the API, such as a status or a role. English shows it as it is. */
export const term = (word) => translations[`term:${word}`] ?? word.replaceAll("_", " ");

/** A `term` as a heading. */
export const capitalTerm = (word) => term(word).replace(/^./, (first) => first.toUpperCase());
