// Chooses the screen for the URL's fragment.

import { ApiError, call, claimEntry } from "./api.js";
import { deliveryScreen } from "./delivery.js";
import { byId, fill, h } from "./dom.js";
import { endpointScreen } from "./endpoint.js";
import { endpointsScreen } from "./endpoints.js";
import { formScreen } from "./form.js";
import { button, empty, messageOf } from "./widgets.js";

/** @typedef {{policy: import("./api.js").Policy, id: string, redraw: () => Promise<void>}} Context */

/** @type {[RegExp, (context: Context) => Promise<import("./dom.js").Child>][]} */
const SCREENS = [
  [/^#\/new$/, formScreen],
  [/^#\/endpoints\/([\w-]+)\/edit$/, formScreen],
  [/^#\/endpoints\/([\w-]+)$/, endpointScreen],
  [/^#\/deliveries\/([\w-]+)$/, deliveryScreen],
];

/** @type {import("./api.js").Policy | undefined} */
let policy;
let latest = 0;

async function load() {
  policy ??= /** @type {Context["policy"]} */ ((await call("GET", "token")).token);
  fill(byId("account"), policy.name);
  const [pattern, screen] = SCREENS.find(([each]) => each.test(location.hash)) ?? [/$/, endpointsScreen];
  return screen({ policy, id: location.hash.match(pattern)?.[1] ?? "", redraw: draw });
}

/** @param {unknown} error */
function trouble(error) {
  const status = error instanceof ApiError ? error.status : 0;
  const title = { 401: "Your session has ended", 403: "No access", 404: "Not found" }[status];
  const home = status === 404 && h("a", { class: "button", href: "#/" }, "Back to endpoints");
  const content = empty(title ?? "Something went wrong", messageOf(error), title ? home : button("Try again", draw));
  return h("div", { class: "card", role: "alert" }, content);
}

async function draw() {
  const [view, turn] = [byId("view"), ++latest];
  view.ariaBusy = "true";
  const screen = await load().catch(trouble);
  if (turn !== latest) return;
  fill(view, screen);
  view.ariaBusy = null;
  document.title = [view.querySelector("h1")?.firstChild?.textContent, "Webhooks"].filter(Boolean).join(" · ");
  if (!document.querySelector("dialog")) view.focus({ preventScroll: true });
}

const theme = new URLSearchParams(location.search).get("theme");
if (theme === "light" || theme === "dark") document.documentElement.style.colorScheme = theme;

function leaveIfForeign() {
  if (claimEntry()) return false;
  document.body.replaceChildren();
  location.reload();
  return true;
}

// Two accounts' entries can have the same URL, and a step between those changes no fragment.
addEventListener("popstate", leaveIfForeign);
addEventListener("hashchange", () => leaveIfForeign() || draw().then(() => scrollTo(0, 0)));
claimEntry();
await draw();
