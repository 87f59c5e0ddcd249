// The JSON API, and the token that opens it.

/**
 * @typedef {{id: string, name: string | null, url: string, status: string, subscribed_events: string[],
 *   filter: string | null, rate_limit: number | null, public_key: string | null, consecutive_failures: number,
 *   allow_private_network: boolean, allowed_networks: string[], last_attempt_failed: boolean, created_at: string}} Endpoint
 * @typedef {{id: string, endpoint_id: string, event: string, state: string, held: boolean, attempt_count: number,
 *   next_attempt_at: string | null, created_at: string}} Delivery
 * @typedef {{id: string, attempt: number | null, outcome: string, response_code: number | null,
 *   response_body: string | null, error: string | null, duration: number | null, created_at: string}} Attempt
 * @typedef {{name: string, description: string | null}} EventType
 * @typedef {{at: string, delivered: number, failed: number}} Bucket
 * @typedef {{name: string | null, actions: string[], attributes: string[]}} Policy
 */

export class ApiError extends Error {
  /** @param {number} status @param {string[]} [details] */
  constructor(status, details) {
    const known = /** @type {Record<number, string>} */ ({
      401: "This link has expired. Open the portal again from your application.",
      403: "Your access does not include this.",
      404: "It may have been deleted.",
      413: "That is too large to save.",
    });
    const detail = details?.join("; ").replace(/^./, (first) => first.toUpperCase());
    super(detail ? `${detail}.` : (known[status] ?? "The service could not be reached. Try again in a moment."));
    this.status = status;
  }
}

let token = "";

/**
 * Takes a token out of the URL's fragment, which a browser sends to no server. Returns whether there was one.
 * It is kept for this tab, so that a reload works.
 */
export function adoptToken() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token")?.trim();
  if (given) history.replaceState(null, "", "#/");
  token = given || token;
  try {
    token ||= sessionStorage.getItem("angarium-token") ?? "";
    sessionStorage.setItem("angarium-token", token);
  } catch {
    // A frame may be denied storage.
  }
  return Boolean(given);
}

/** @param {string} method @param {string} path @param {object} [body] */
export async function callForText(method, path, body) {
  if (!/^[!-~]+$/.test(token)) throw new ApiError(401);
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  const response = await fetch(path, { method, headers, ...(body && { body: JSON.stringify(body) }) }).catch(() => {
    throw new ApiError(0);
  });
  if (response.ok) return response.text();
  throw new ApiError(response.status, (await response.json().catch(() => ({}))).details);
}

/** @param {string} method @param {string} path @param {object} [body] */
export const call = async (method, path, body) => JSON.parse((await callForText(method, path, body)) || "null");

/** Every page of a list. @param {string} path @param {string} collection */
export async function all(path, collection) {
  const items = [];
  for (let cursor = "first"; cursor; ) {
    const page = await call("GET", `${path}?${new URLSearchParams({ cursor, limit: "200" })}`);
    items.push(...page[collection]);
    cursor = page.pagination.next_cursor;
  }
  return items;
}
