// One endpoint: its state, activity and deliveries.

import { actionsFor } from "./actions.js";
import { call } from "./api.js";
import { activityCard } from "./chart.js";
import { deliveriesCard } from "./deliveries.js";
import { h } from "./dom.js";
import { card, chips, count, endpointBadge, facts, heading, nameOf, time, trail } from "./widgets.js";

/** @param {import("./api.js").Endpoint} endpoint */
function notice({ status, consecutive_failures: failures }) {
  const [tone, text] = {
    enabled: failures ? ["bad", `${count(failures, "delivery", "deliveries")} in a row failed. Open one below to see why.`] : [],
    paused: ["quiet", "This endpoint is paused. After you resume it, replay the events that it missed."],
    unverified: ["wait", "This endpoint gets no events until it has answered a test."],
    disabled: ["bad", "This endpoint was disabled after too many failures. Fix it, enable it, and replay what it missed."],
    gone: ["bad", "This endpoint answered 410 Gone, so nothing more is sent to it until you enable it."],
  }[status] ?? [];
  return text && h("p", { class: `notice ${tone}` }, text);
}

/** @param {import("./app.js").Context} context */
export async function endpointScreen(context) {
  /** @type {import("./api.js").Endpoint} */
  const endpoint = (await call("GET", `endpoints/${context.id}`)).endpoint;
  const actions = actionsFor(endpoint, context);
  const [activity, deliveries] = await Promise.all([activityCard(endpoint.id), deliveriesCard(endpoint.id, actions.replay)]);
  return [
    trail(["Endpoints", "#/"]),
    heading([nameOf(endpoint), endpointBadge(endpoint)], h("p", { class: "muted url" }, endpoint.url), actions.everyday),
    notice(endpoint),
    activity,
    deliveries,
    card("Settings", actions.rare, facts(
      ["Events", chips(endpoint.subscribed_events)],
      ["Created", time(endpoint.created_at)],
      ["Filter", endpoint.filter && h("code", {}, endpoint.filter)],
      ["Rate limit", endpoint.rate_limit && `${endpoint.rate_limit} a second`],
      ["Public key", endpoint.public_key && h("code", {}, endpoint.public_key)])),
  ];
}
