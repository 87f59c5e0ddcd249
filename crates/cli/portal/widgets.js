// The pieces that several screens are made of.

import { byId, fill, h } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

/** @type {Record<string, [label: string, tone: string]>} */
export const STATES = {
  succeeded: ["Succeeded", "good"],
  pending: ["Pending", "wait"],
  delivering: ["Sending", "wait"],
  exhausted: ["Failed", "bad"],
  blocked: ["Blocked", "bad"],
  gone: ["Gone", "bad"],
  canceled: ["Canceled", "quiet"],
};

/** @type {typeof STATES} */
const BADGES = {
  ...STATES,
  enabled: ["Active", "good"],
  failing: ["Failing", "bad"],
  paused: ["Paused", "quiet"],
  unverified: ["Unverified", "wait"],
  disabled: ["Disabled", "bad"],
  held: ["Held", "quiet"],
  retrying: ["Retrying", "wait"],
  delivered: ["Delivered", "good"],
  failed: ["Failed", "bad"],
  unresolvable: ["Host not found", "bad"],
  interrupted: ["Interrupted", "quiet"],
};

/** @param {string} state */
export function badge(state) {
  const [label, tone] = BADGES[state] ?? [state, "quiet"];
  return h("span", { class: `badge ${tone}` }, label);
}

/** @param {import("./api.js").Endpoint} endpoint */
export const endpointBadge = ({ status, last_attempt_failed }) =>
  badge(status === "enabled" && last_attempt_failed ? "failing" : status);

/** @param {import("./api.js").Delivery} delivery */
export const deliveryBadge = ({ state, held, attempt_count }) =>
  badge(held ? "held" : state === "pending" && attempt_count > 0 ? "retrying" : state);

/** @param {import("./api.js").Endpoint} endpoint */
export const nameOf = (endpoint) => endpoint.name || new URL(endpoint.url).host;

/** @param {number} number @param {string} one @param {string} [many] */
export const count = (number, one, many = `${one}s`) => `${number.toLocaleString()} ${number === 1 ? one : many}`;

/** @param {string} at */
export const time = (at) =>
  h("time", { datetime: at, title: at }, new Date(at).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" }));

/** @param {string[]} patterns @param {number} [most] */
export function chips(patterns, most = Infinity) {
  const chip = (/** @type {string} */ text) => h("code", { class: "chip" }, text === "*" ? "All events" : text);
  const rest = patterns.length > most && h("span", { class: "muted" }, `+${patterns.length - most} more`);
  return h("span", { class: "chips" }, patterns.slice(0, most).map(chip), rest, !patterns.length && "None");
}

/** @param {Child} title @param {Child} [below] @param {Child[]} actions */
export const heading = (title, below, ...actions) =>
  h("div", { class: "heading" }, h("div", {}, h("h1", {}, title), below), h("div", { class: "actions" }, ...actions));

/** @param {[text: string, href: string][]} links */
export const trail = (...links) =>
  h("nav", { class: "trail", "aria-label": "Breadcrumb" }, links.map(([text, href]) => h("a", { href }, text)));

/** @param {string} title @param {Child} controls @param {Child[]} content */
export const card = (title, controls, ...content) =>
  h("section", { class: "card" }, h("header", {}, h("h2", {}, title), h("div", { class: "actions" }, controls)), ...content);

/** @param {string} title @param {string} text @param {Child} [action] */
export const empty = (title, text, action) =>
  h("div", { class: "empty" }, h("h2", {}, title), h("p", { class: "muted" }, text), action);

/** @param {[term: string, value: Child][]} pairs */
export const facts = (...pairs) =>
  h("dl", { class: "facts" }, pairs.map(([term, value]) => value ? h("div", {}, h("dt", {}, term), h("dd", {}, value)) : null));

/** @param {string} label @param {Record<string, string>} options @param {(value: string) => unknown} [choose] */
export function select(label, options, choose) {
  const choices = Object.entries(options).map(([value, text]) => h("option", { value }, text));
  const element = h("select", { "aria-label": label }, choices);
  element.addEventListener("change", () => choose?.(element.value));
  return element;
}

/** @param {string} message @param {string} [tone] */
export function toast(message, tone = "good") {
  const note = h("p", { class: `toast ${tone}` }, message);
  fill(byId("toasts"), note);
  setTimeout(() => note.remove(), 6000);
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** Ignores a second use while the first is under way. @param {Element} control @param {() => unknown} act */
export async function once(control, act) {
  if (control.ariaBusy) return;
  control.ariaBusy = "true";
  try {
    await act();
  } finally {
    control.ariaBusy = null;
  }
}

/** @param {string} label @param {() => unknown} act @param {string} [style] */
export function button(label, act, style = "") {
  const element = h("button", { type: "button", class: `button ${style}` }, label);
  element.addEventListener("click", () => once(element, act).catch((error) => toast(messageOf(error), "bad")));
  return element;
}

/** Without a clipboard, as over plain http, the text is selected instead. @param {HTMLElement} source */
export const copyButton = (source) =>
  button("Copy", async () => {
    getSelection()?.selectAllChildren(source);
    await navigator.clipboard?.writeText(source.textContent ?? "").catch(() => document.execCommand("copy"));
  });

/**
 * A modal dialog. With `act` it has a button that runs it, and stays open if that fails.
 * @param {string} title @param {Child} content @param {{label: string, style?: string, act: () => unknown}} [action]
 * @returns {Promise<void>} when it has closed
 */
export function dialog(title, content, action) {
  const problem = h("p", { class: "notice bad", role: "alert" });
  const element = h("dialog", { "aria-label": title });
  const confirm = async () => {
    try {
      element.ariaBusy = "true";
      await action?.act();
      element.close();
    } catch (error) {
      fill(problem, messageOf(error));
    } finally {
      element.ariaBusy = null;
    }
  };
  const buttons = action
    ? [button("Cancel", () => element.ariaBusy || element.close()), button(action.label, confirm, action.style ?? "primary")]
    : [button("Done", () => element.close(), "primary")];
  fill(element, h("h2", {}, title), content, problem, h("footer", {}, buttons));
  element.addEventListener("cancel", (event) => element.ariaBusy && event.preventDefault());
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) => element.addEventListener("close", () => resolve(element.remove())));
}
