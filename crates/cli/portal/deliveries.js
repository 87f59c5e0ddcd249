// An endpoint's deliveries, newest first.

import { call } from "./api.js";
import { fill, h, keepFresh } from "./dom.js";
import { button, card, count, deliveryBadge, empty, messageOf, select, STATES, time } from "./widgets.js";

/** @typedef {{deliveries: import("./api.js").Delivery[], pagination: {next_cursor: string | null}}} Page */

/** @param {import("./api.js").Delivery} delivery */
const row = (delivery) =>
  h("li", {},
    h("a", { class: "row delivery", id: delivery.id, href: `#/deliveries/${delivery.id}` },
      h("span", {}, deliveryBadge(delivery)),
      h("code", {}, delivery.event),
      h("span", { class: "muted" }, count(delivery.attempt_count, "attempt")),
      h("span", { class: "muted" }, time(delivery.created_at))));

/** @param {string} endpoint @param {import("./dom.js").Leaf} replay */
export async function deliveriesCard(endpoint, replay) {
  const content = h("div");

  /** @param {string[]} cursors those of the pages up to the one to show */
  const open = async (cursors) => {
    const query = new URLSearchParams({ limit: "10", cursor: cursors.at(-1) ?? "first", state: state.value, event: event.value });
    const load = () => call("GET", `endpoints/${endpoint}/deliveries?${query}`);
    const list = h("div");
    const show = (/** @type {Page} */ { deliveries, pagination: { next_cursor: next } }) => {
      const nothing = state.value || event.value
        ? empty("No matching deliveries", "Try another state, or the event's full name.")
        : empty("No deliveries yet", "Send a test, or wait for the first event.");
      const turn = (/** @type {string[]} */ to) => open(to).then(() => content.querySelector("a")?.focus());
      const pager = [cursors.length > 0 && button("Newer", () => turn(cursors.slice(0, -1))), next && button("Older", () => turn([...cursors, next]))];
      fill(list, deliveries.length ? h("ul", { class: "rows" }, deliveries.map(row)) : nothing, pager.some(Boolean) && h("footer", {}, pager));
    };
    try {
      const page = await load();
      show(page);
      keepFresh(list, page, load, show);
    } catch (error) {
      fill(list, empty("Deliveries could not be loaded", messageOf(error), button("Try again", () => open(cursors))));
    }
    if (query.get("state") === state.value && query.get("event") === event.value) fill(content, list);
  };

  const states = Object.fromEntries(Object.entries(STATES).map(([value, [label]]) => [value, label]));
  const state = select("State", { "": "Any state", ...states, pending: "Pending or retrying" }, () => open([]));
  const event = h("input", { type: "search", "aria-label": "Event name", placeholder: "Event name", onchange: () => open([]) });
  await open([]);
  return card("Deliveries", [event, state, replay], content);
}
