// Small helpers for the page. Text is only ever set as text, never as markup.

/**
 * Return an element that the page's template is known to have.
 * @template {HTMLElement} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [_type] Tells the type checker what kind of element it is.
 */
export function byId(id, _type) {
  return /** @type {T} */ (document.getElementById(id));
}

/**
 * @param {string} selector
 * @param {ParentNode} [parent]
 */
export function queryAll(selector, parent = document) {
  return /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(selector)]);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 */
export function element(tag, properties, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...children);
  return made;
}

/**
 * Return a count with its noun, as in "1 image" and "2 images".
 * @param {number} count
 * @param {string} noun
 */
export function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Return what `remember` has stored, or null. A sandboxed frame has no storage.
 * @param {string} key
 * @returns {any}
 */
export function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(`labelmend ${key}`) ?? "null");
  } catch {
    return null;
  }
}

/**
 * Keep a value in the browser, and return whether that was possible.
 * @param {string} key
 * @param {unknown} value
 */
export function remember(key, value) {
  try {
    localStorage.setItem(`labelmend ${key}`, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

/** @type {Config} */
export const config = JSON.parse(byId("config").textContent ?? "");
