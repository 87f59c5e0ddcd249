// What can be done to an endpoint.

import { call } from "./api.js";
import { h } from "./dom.js";
import { button, copyButton, count, dialog, nameOf, select, toast } from "./widgets.js";

/** @typedef {import("./api.js").Endpoint} Endpoint */

/** @param {string} secret */
export function showSecret(secret) {
  const value = h("code", { id: "secret" }, secret);
  const [title, text] = secret.startsWith("whpk_")
    ? ["Your public key", "Your server verifies each request with this key."]
    : ["Your signing secret", "Your server verifies each request with this secret. Copy it now: it is not shown again."];
  return dialog(title, [h("p", {}, text), h("div", { class: "secret" }, value, copyButton(value))]);
}

/** @param {string} path */
async function rotate(path) {
  let secret = "";
  const act = async () => (secret = (await call("POST", `${path}/rotate_secret`)).signing_secret);
  const text = "For a grace period, requests are signed with both the old secret and the new, so you can switch without a gap.";
  await dialog("Rotate the signing secret?", h("p", {}, text), { label: "Rotate", act });
  if (secret) await showSecret(secret);
}

/** @param {string} path */
function replay(path) {
  const hours = select("Period", { 1: "The last hour", 24: "The last 24 hours", 168: "The last 7 days", 720: "The last 30 days" });
  hours.value = "24";
  const act = async () => {
    const since = new Date(Date.now() - Number(hours.value) * 3_600_000).toISOString();
    const { replayed } = await call("POST", `${path}/replay`, { since });
    toast(replayed ? `${count(replayed, "event")} queued.` : "Nothing failed or was missed in that period.");
  };
  const text = "Sends what failed, and what this endpoint missed while it was off. Nothing that succeeded is sent again.";
  return dialog("Replay events", [h("p", {}, text), hours], { label: "Replay", act });
}

/** @param {Endpoint} endpoint */
function remove(endpoint) {
  const act = async () => {
    await call("DELETE", `endpoints/${endpoint.id}`);
    toast("Endpoint deleted.");
    location.hash = "#/";
  };
  const text = `${nameOf(endpoint)} will get no more events, and what is queued for it is canceled. This cannot be undone.`;
  return dialog("Delete this endpoint?", h("p", {}, text), { label: "Delete", style: "danger", act });
}

/** The buttons that the token allows, the everyday ones first. @param {Endpoint} endpoint @param {import("./app.js").Context} context */
export function actionsFor(endpoint, { policy, redraw }) {
  const path = `endpoints/${endpoint.id}`;
  const may = (/** @type {string} */ action) => policy.actions.includes(action);
  const change = (/** @type {string} */ label, /** @type {string} */ action) =>
    may(action) && button(label, () => call("POST", `${path}/${action}`).then(redraw));
  const ping = async () => (location.hash = `#/deliveries/${(await call("POST", `${path}/ping`)).delivery.id}`);
  const switches = { enabled: change("Pause", "pause"), unverified: false, paused: change("Resume", "enable") };
  return {
    everyday: [
      may("update") && h("a", { class: "button", href: `#/${path}/edit` }, "Edit"),
      /** @type {import("./dom.js").Leaf} */ (Reflect.get(switches, endpoint.status) ?? change("Enable", "enable")),
      may("ping") && button("Send a test", ping, "primary"),
    ],
    replay: may("replay") && button("Replay…", () => replay(path)),
    rare: [
      may("rotate_secret") && button("Rotate secret", () => rotate(path).then(redraw)),
      may("destroy") && button("Delete", () => remove(endpoint), "risky"),
    ],
  };
}
