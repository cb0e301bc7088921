// Language and theme are cookies, so that the server can send the page right from its first paint.

import { language } from "./i18n.js";

const YEAR = 365 * 86_400;

function keep(name, value) {
  document.cookie = `lingloom_${name}=${value}; path=/; max-age=${YEAR}; samesite=lax`;
}

export const otherLanguage = language === "en" ? "中文" : "English";

export function switchLanguage() {
  keep("language", language === "en" ? "zh-CN" : "en");
  location.reload();
}

export function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  keep("theme", dataset.theme);
}
