// The admin API's OpenAPI description, made readable.

import { address, api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { table } from "../ui/list.js";
import { badge, card, linkButton, page } from "../ui/parts.js";

const TONES = { get: "teal", post: "good", put: "warn", delete: "bad" };

const nameIn = (reference) => reference.split("/").at(-1);

export default async function reference() {
  const { paths, components } = await api.get("/openapi.json");
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, about]) => ({ path, method, ...about })),
  );
  const sections = Object.entries(Object.groupBy(operations, ({ tags }) => tags[0]));
  return page(
    {
      title: t("Admin API"),
      lead: t("All that the console does. Send an admin's key as a Bearer token."),
      back: { path: "/system", title: t("System") },
      actions: linkButton("openapi.json", address("/openapi.json"), { symbol: "download", download: true }),
    },
    sections.map(([tag, members]) =>
      card(
        tag,
        h(
          "div",
          members.map((each) => operation(each, components.schemas)),
        ),
      ),
    ),
  );
}

function operation({ path, method, operationId, description, parameters = [], requestBody }, schemas) {
  const body = requestBody?.content["application/json"]?.schema;
  const { properties = {}, required = [] } = body ? schemas[nameIn(body.$ref ?? body.anyOf[0].$ref)] : {};
  const fields = Object.entries(properties).map(([name, schema]) => ({
    name,
    schema,
    in: "body",
    required: required.includes(name),
  }));
  const inputs = [...parameters, ...fields];
  const columns = [
    { title: t("Name"), cell: (input) => h("code", input.name, input.required && "*") },
    { title: t("Place"), cell: (input) => input.in },
    { title: t("Type"), cell: (input) => h("code.soft", typeOf(input.schema)) },
    { title: t("Description"), kind: "main", cell: (input) => input.schema.description },
  ];
  return h(
    "details.operation",
    h(
      "summary",
      badge(method.toUpperCase(), TONES[method]),
      h("code", path),
      operationId.replaceAll("_", " "),
    ),
    h("div.stack", description && h("p", description), inputs.length > 0 && table(columns, inputs)),
  );
}

function typeOf(schema) {
  if (schema.$ref) return nameIn(schema.$ref);
  return (schema.anyOf?.map(typeOf) ?? schema.enum ?? [schema.type]).join(" | ");
}
