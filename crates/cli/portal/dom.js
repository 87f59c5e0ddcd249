// Building elements. Strings always become text nodes, so no data is ever read as markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>} Attributes */

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  const shown = children.flat().filter((child) => child !== false && child !== null && child !== undefined);
  parent.replaceChildren(...shown.map((child) => (child instanceof Node ? child : String(child))));
}

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child[]} children */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, String(value));
  }
  fill(element, ...children);
  return element;
}

/** @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Attributes} attributes @param {Child[]} children */
export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

const POLL_MILLISECONDS = 2000;

/**
 * Calls `load` every few seconds while `anchor` is on the page, and `show` whenever its result has changed.
 * @template T @param {Element} anchor @param {T} shown @param {() => Promise<T>} load @param {(data: T) => void} show
 */
export function keepFresh(anchor, shown, load, show, milliseconds = POLL_MILLISECONDS) {
  let known = JSON.stringify(shown);
  const [began, fragment] = [Date.now(), location.hash];
  let wasShown = false;
  const poll = async () => {
    wasShown ||= anchor.isConnected;
    // The rest of its screen may still be loading.
    if (!anchor.isConnected && (wasShown || location.hash !== fragment || Date.now() - began > 60_000)) return;
    // What is shown stays through a failure, unless the token has ended: then the screen is drawn again.
    const onError = (/** @type {{status?: number}} */ error) => void (error.status === 401 && dispatchEvent(new Event("hashchange")));
    const data = document.hidden ? undefined : await load().catch(onError);
    if (data !== undefined && JSON.stringify(data) !== known) {
      known = JSON.stringify(data);
      const focused = document.activeElement?.id;
      show(data);
      if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
    }
    setTimeout(poll, milliseconds);
  };
  setTimeout(poll, milliseconds / 2);
}
