// Attempts over time, as stacked bars.

import { call } from "./api.js";
import { fill, h, keepFresh, svg } from "./dom.js";
import { card, empty, messageOf, select } from "./widgets.js";

/** @typedef {import("./api.js").Bucket} Bucket */

// Less often than a list, as the chart can cost 100,000 rows.
const POLL_MILLISECONDS = 8000;

/** @param {string} at */
const label = (at) => new Date(at).toLocaleString([], { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

/** @param {Bucket[]} buckets @param {number} top */
function bars(buckets, top) {
  // A lone failure among thousands must still show.
  const height = (/** @type {number} */ attempts) => attempts && Math.max(1.5, (attempts / top) * 98);
  return buckets.map(({ at, delivered, failed }, index) => {
    const bar = { x: index * 10 + 1.2, width: 7.6 };
    return svg("g", {},
      svg("title", {}, `${label(at)}: ${delivered} delivered, ${failed} failed`),
      svg("rect", { ...bar, class: "track", y: 0, height: 100 }),
      svg("rect", { ...bar, class: "good", y: 100 - height(delivered), height: height(delivered) }),
      svg("rect", { ...bar, class: "bad", y: 100 - height(delivered) - height(failed), height: height(failed) }));
  });
}

/** @param {{buckets: Bucket[], is_partial: boolean}} activity */
function chart({ buckets, is_partial: isPartial }) {
  const total = (/** @type {"delivered" | "failed"} */ kind) => buckets.reduce((sum, bucket) => sum + bucket[kind], 0);
  const [delivered, failed] = [total("delivered"), total("failed")];
  if (delivered + failed === 0) return empty("No activity", "Nothing was sent to this endpoint in this period.");
  const top = Math.max(...buckets.map((bucket) => bucket.delivered + bucket.failed));
  const figure = (/** @type {string} */ value, /** @type {string} */ name, tone = "") =>
    h("div", { class: "stack" }, h("span", { class: `muted ${tone && `key ${tone}`}` }, name), h("strong", {}, value));
  const description = `${delivered} delivered and ${failed} failed attempts`;
  return h("div", { class: "chart" },
    h("div", { class: "figures" },
      figure(delivered.toLocaleString(), "Delivered", "good"),
      figure(failed.toLocaleString(), "Failed attempts", "bad"),
      figure(`${Math.min(Math.round((delivered / (delivered + failed)) * 1000), failed ? 999 : 1000) / 10}%`, "Success rate")),
    h("div", { class: "axis muted" }, h("span", {}, `Peak ${top.toLocaleString()}`), isPartial && "The latest 100,000 attempts"),
    svg("svg", { viewBox: `0 0 ${buckets.length * 10} 100`, preserveAspectRatio: "none", role: "img", "aria-label": description },
      bars(buckets, top)),
    h("div", { class: "axis muted" }, h("span", {}, label(buckets[0].at)), h("span", {}, "Now")));
}

/** @param {string} endpoint */
export async function activityCard(endpoint) {
  const content = h("div");
  const show = async () => {
    const [period, drawing] = [periods.value, h("div")];
    const load = () => call("GET", `endpoints/${endpoint}/activity?period=${period}`);
    const draw = (/** @type {Parameters<typeof chart>[0]} */ activity) => fill(drawing, chart(activity));
    try {
      const activity = await load();
      draw(activity);
      keepFresh(drawing, activity, load, draw, POLL_MILLISECONDS);
    } catch (error) {
      fill(drawing, empty("The chart could not be loaded", messageOf(error)));
    }
    if (period === periods.value) fill(content, drawing);
  };
  const periods = select("Period of the chart", { day: "Last 24 hours", week: "Last 7 days", month: "Last 30 days" }, show);
  await show();
  return card("Activity", periods, content);
}
