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

/** The token of the current history entry. One in the URL's fragment, which a browser sends to no server, comes first. */
function tokenOfEntry() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given !== null) history.replaceState({ token: given.trim() }, "", "#/");
  return /** @type {string | undefined} */ (history.state?.token);
}

// A page shows one account for as long as it is loaded. The token is kept in the frame's own history,
// so that a reload works, and no other frame or entry of the tab can see or replace it.
const token = tokenOfEntry() ?? "";

/** Whether the current history entry is this page's account's. A new entry, made by a link, becomes so. */
export function claimEntry() {
  if (tokenOfEntry() === undefined) history.replaceState({ token }, "");
  return history.state.token === token;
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
