// One delivery: its payload and every attempt.

import { all, call, callForText } from "./api.js";
import { fill, h, keepFresh } from "./dom.js";
import { badge, button, card, copyButton, deliveryBadge, empty, facts, heading, nameOf, time, toast, trail } from "./widgets.js";

const MAX_SHOWN_CHARACTERS = 200_000;
const MAX_INDENT = 20;

/** Lays JSON out without parsing it, which would round numbers and reorder keys. @param {string} json */
function indent(json) {
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return (depth++, token + line());
    if (token === "}" || token === "]") return (depth--, line() + token);
    return token === "," ? `,${line()}` : token === ":" ? ": " : token.trim();
  });
}

/** @param {string} payload */
function payloadCard(payload) {
  const text = h("pre", { tabindex: 0, role: "region", "aria-label": "Payload" }, indent(payload.slice(0, MAX_SHOWN_CHARACTERS)));
  if (payload.length <= MAX_SHOWN_CHARACTERS) return card("Payload", copyButton(text), text);
  const href = URL.createObjectURL(new Blob([payload], { type: "application/json" }));
  return card("Payload, in part", h("a", { class: "button", href, download: "payload.json" }, "Download all"), text);
}

/** @param {import("./api.js").Attempt} attempt */
const attemptItem = (attempt) =>
  h("li", { class: "attempt" },
    h("div", { class: "line" },
      badge(attempt.outcome),
      attempt.response_code !== null && h("strong", {}, `HTTP ${attempt.response_code}`),
      attempt.duration !== null && h("span", { class: "muted" }, `${Math.ceil(attempt.duration * 1000).toLocaleString()} ms`),
      h("span", { class: "muted when" }, time(attempt.created_at))),
    attempt.error && h("p", {}, attempt.error),
    attempt.response_body && h("pre", { tabindex: 0, role: "region", "aria-label": "Response body" }, attempt.response_body));

/** @param {import("./api.js").Delivery} delivery */
function nextAttempt({ held, state, next_attempt_at: at }) {
  if (held) return "When the endpoint is resumed";
  return at ? time(at) : state === "pending" && "After an earlier delivery, as these events are sent in order";
}

/** @param {import("./app.js").Context} context */
export async function deliveryScreen({ policy, id, redraw }) {
  const path = `deliveries/${id}`;
  /** @returns {Promise<[import("./api.js").Delivery, import("./api.js").Attempt[]]>} */
  const load = async () => [(await call("GET", path)).delivery, await all(`${path}/attempts`, "attempts")];
  const [first, payload] = await Promise.all([load(), callForText("GET", `${path}/payload`)]);
  const { endpoint } = await call("GET", `endpoints/${first[0].endpoint_id}`);

  const [state, summary, log] = [h("span"), h("div", { class: "card" }), h("div")];
  const show = (/** @type {typeof first} */ [delivery, attempts]) => {
    fill(state, deliveryBadge(delivery));
    fill(summary, facts(
      ["Webhook id", h("code", {}, delivery.id)],
      ["Created", time(delivery.created_at)],
      ["Next attempt", nextAttempt(delivery)]));
    fill(log, attempts.length ? h("ol", { class: "rows" }, attempts.map(attemptItem)) : empty("No attempt yet", "It will show here."));
  };
  show(first);
  keepFresh(log, first, load, show);

  const redeliver = async () => {
    await call("POST", `${path}/redeliver`);
    toast("Queued to be sent again.");
    await redraw();
  };
  return [
    trail(["Endpoints", "#/"], [nameOf(endpoint), `#/endpoints/${endpoint.id}`]),
    heading([first[0].event, state], null, policy.actions.includes("redeliver") && button("Redeliver", redeliver, "primary")),
    summary,
    h("div", { class: "columns" }, card("Attempts", null, log), payloadCard(payload)),
  ];
}
