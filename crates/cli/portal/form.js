// Adding and editing an endpoint.

import { showSecret } from "./actions.js";
import { all, call } from "./api.js";
import { fill, h } from "./dom.js";
import { heading, messageOf, nameOf, once, toast, trail } from "./widgets.js";

/** @typedef {import("./api.js").Endpoint} Endpoint */

/** @param {string} label @param {HTMLElement} control @param {string} [help] */
const field = (label, control, help) =>
  h("label", { class: "field" }, h("span", {}, label), control, help && h("small", { class: "muted" }, help));

/** @param {string} text */
const list = (text) => text.split(/[,\n]/).map((entry) => entry.trim()).filter(Boolean);

/** @param {import("./dom.js").Attributes} input @param {import("./dom.js").Child} label @param {string | null} [help] */
const choice = (input, label, help) =>
  h("label", { class: "choice" }, h("input", input), h("span", { class: "stack" }, label, help && h("small", { class: "muted" }, help)));

/** @param {import("./api.js").EventType[]} catalogue @param {string[]} chosen */
function eventPicker(catalogue, chosen) {
  const takesAll = chosen.length === 1 && chosen[0] === "*";
  const others = takesAll ? [] : chosen.filter((pattern) => !catalogue.some(({ name }) => name === pattern));
  const boxes = catalogue.map(({ name, description }) =>
    choice({ type: "checkbox", name: "event", value: name, checked: chosen.includes(name) }, h("code", {}, name), description));
  return h("fieldset", {},
    h("legend", {}, "Events"),
    choice({ type: "radio", name: "scope", value: "all", checked: takesAll }, "All events"),
    choice({ type: "radio", name: "scope", value: "some", checked: !takesAll }, "Only the events I choose"),
    h("div", { class: "picker" },
      boxes.length > 0 && h("div", { class: "catalogue" }, boxes),
      field(boxes.length ? "Other names or patterns" : "Names or patterns",
        h("input", { name: "patterns", value: others.join(", "), placeholder: "invoice.*, user.created" }),
        "Separate them with commas. invoice.* covers every invoice event.")));
}

/** @param {Endpoint | undefined} endpoint @param {string[]} permitted */
function options(endpoint, permitted) {
  const may = (/** @type {string} */ attribute) => permitted.includes(attribute);
  return h("details", {},
    h("summary", {}, "More options"),
    field("Custom headers", h("textarea", { name: "headers", rows: 2, placeholder: "Authorization: Bearer …", spellcheck: "false" }),
      `One on each line. They are stored encrypted and not shown again.${endpoint ? " Leave this empty to keep them." : ""}`),
    endpoint && choice({ type: "checkbox", name: "clear_headers" }, "Remove the stored headers"),
    may("filter") && field("Filter", h("input", { name: "filter", value: endpoint?.filter, placeholder: "$.total > 100" }),
      "A JSON path that the payload has to match."),
    may("rate_limit") && field("Rate limit", h("input", { name: "rate_limit", type: "number", step: "any", value: endpoint?.rate_limit }),
      "Requests a second."),
    may("allowed_networks") && field("Allowed networks",
      h("input", { name: "allowed_networks", value: endpoint?.allowed_networks.join(", "), placeholder: "203.0.113.0/24" }),
      "Deliver only to addresses in these networks."),
    may("allow_private_network") && choice(
      { type: "checkbox", name: "allow_private_network", checked: endpoint?.allow_private_network }, "Allow a private address"));
}

/** @param {string} lines */
function parseHeaders(lines) {
  const entries = lines.split("\n").filter((line) => line.trim()).map((line, index) => {
    const colon = line.indexOf(":");
    if (colon < 1) throw new Error(`Custom header ${index + 1} needs a name, a colon and a value.`);
    return [line.slice(0, colon).trim(), line.slice(colon + 1).trim()];
  });
  return entries.length ? Object.fromEntries(entries) : undefined;
}

/** @param {FormData} data @param {string[]} permitted */
function attributes(data, permitted) {
  const text = (/** @type {string} */ name) => String(data.get(name) ?? "").trim();
  const events = text("scope") === "all" ? ["*"] : [...data.getAll("event"), ...list(text("patterns"))];
  if (!events.length) throw new Error("Choose at least one event.");
  const optional = {
    filter: text("filter") || null,
    rate_limit: text("rate_limit") ? Number(text("rate_limit")) : null,
    allowed_networks: list(text("allowed_networks")),
    allow_private_network: data.has("allow_private_network"),
  };
  return {
    url: text("url"),
    name: text("name") || null,
    subscribed_events: events,
    custom_headers: parseHeaders(text("headers")) ?? (data.has("clear_headers") ? null : undefined),
    ...Object.fromEntries(Object.entries(optional).filter(([name]) => permitted.includes(name))),
  };
}

/** @param {import("./app.js").Context} context */
export async function formScreen({ policy, id }) {
  /** @type {Endpoint | undefined} */
  const endpoint = id ? (await call("GET", `endpoints/${id}`)).endpoint : undefined;
  const back = endpoint ? `#/endpoints/${id}` : "#/";
  const problem = h("p", { class: "notice bad", role: "alert" });
  const submit = h("button", { class: "button primary" }, endpoint ? "Save changes" : "Add endpoint");
  const form = h("form", { class: "card form" },
    field("URL", h("input", { name: "url", required: true, inputmode: "url", autocomplete: "off", autocapitalize: "none",
      spellcheck: "false", value: endpoint?.url, placeholder: "https://example.com/webhooks" })),
    field("Name", h("input", { name: "name", maxlength: 255, autocomplete: "off", value: endpoint?.name, placeholder: "Optional" })),
    eventPicker(await all("event_types", "event_types"), endpoint?.subscribed_events ?? ["*"]),
    options(endpoint, policy.attributes),
    problem,
    h("footer", {}, h("a", { class: "button", href: back }, "Cancel"), submit));

  const save = async () => {
    const body = { endpoint: attributes(new FormData(form), policy.attributes) };
    const saved = (await (endpoint ? call("PATCH", `endpoints/${id}`, body) : call("POST", "endpoints", body))).endpoint;
    if (endpoint) toast("Changes saved.");
    else await showSecret(saved.signing_secret);
    location.hash = `#/endpoints/${saved.id}`;
  };
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    fill(problem);
    once(submit, save).catch((error) => {
      const box = form.querySelector("[name=allow_private_network]:not(:checked)");
      const needsBox = box && /private address|must use https/.test(messageOf(error));
      if (needsBox) box.closest("details")?.toggleAttribute("open", true);
      fill(problem, messageOf(error), needsBox && " For a server on this network, tick “Allow a private address”.");
    });
  });
  const links = endpoint ? trail(["Endpoints", "#/"], [nameOf(endpoint), back]) : trail(["Endpoints", "#/"]);
  return [links, heading(endpoint ? "Edit endpoint" : "Add an endpoint"), form];
}
