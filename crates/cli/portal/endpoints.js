// The list of endpoints.

import { all } from "./api.js";
import { h } from "./dom.js";
import { chips, empty, endpointBadge, heading, nameOf } from "./widgets.js";

/** @param {import("./api.js").Endpoint} endpoint */
const row = (endpoint) =>
  h("li", {},
    h("a", { class: "row endpoint", href: `#/endpoints/${endpoint.id}` },
      h("span", { class: "stack" }, h("strong", {}, nameOf(endpoint)), h("span", { class: "muted url" }, endpoint.url)),
      chips(endpoint.subscribed_events, 2),
      endpointBadge(endpoint)));

/** @param {import("./app.js").Context} context */
export async function endpointsScreen({ policy }) {
  const endpoints = await all("endpoints", "endpoints");
  const add = policy.actions.includes("create") && h("a", { class: "button primary", href: "#/new" }, "Add endpoint");
  const about = h("p", { class: "muted" }, "Events are sent to these URLs as they happen, signed, and retried if they fail.");
  return [
    heading("Endpoints", about, endpoints.length > 0 && add),
    h("div", { class: "card" }, endpoints.length
      ? h("ul", { class: "rows" }, endpoints.map(row))
      : empty("No endpoints yet", "Add a URL on your server to start receiving events.", add)),
  ];
}
