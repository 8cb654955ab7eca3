// Makes elements. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | number | null | undefined | false} Leaf */
/** @typedef {Leaf | Leaf[] | Leaf[][]} Child */
/**
 * Attributes by name. A function under `onclick` and the like is a listener, an object under
 * `style` sets properties, and false, null or undefined leaves the attribute out.
 * @typedef {Record<string, unknown>} Props
 */

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Props | null} [props]
 * @param {Child[]} children
 */
export function h(tag, props, ...children) {
  return fill(document.createElement(tag), props, children);
}

/**
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} tag
 * @param {Props | null} [props]
 * @param {Child[]} children
 */
export function svg(tag, props, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);
}

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {Child[]} children
 */
export function put(element, ...children) {
  element.replaceChildren(...nodes(children));
}

/**
 * What went wrong, to be shown in place. It is null for a request that the page itself gave up.
 * @param {unknown} error
 */
export function problem(error) {
  if (error instanceof DOMException && error.name === "AbortError") return null;
  const text = error instanceof Error ? error.message : String(error);
  return h("p", { class: "problem", role: "alert" }, sentence(text));
}

/**
 * One of the server's messages, which begin in lower case.
 * @param {string} text
 */
export function sentence(text) {
  // Any other first word may be a name of the user's, whose case matters.
  const usual =
    /^(there|the|this|that|no|an?|another|its?|only|cannot|type|step|rank|watchpoint)(?= )/;
  return withCode(text.replace(usual, capital));
}

/**
 * What stands in backticks is code.
 * @param {string} text
 */
export function withCode(text) {
  return text.split(/`([^`]+)`/).map((each, at) => (at % 2 ? h("code", null, each) : each));
}

/**
 * A labelled drop-down.
 * @param {string} label
 * @param {Record<string, string>} choices their texts, by value
 * @param {string} value
 * @param {(value: string) => void} onChange
 */
export function chooser(label, choices, value, onChange) {
  const options = Object.entries(choices).map(([key, text]) =>
    h("option", { value: key, selected: key === value }, text),
  );
  const select = h(
    "select",
    { "aria-label": label, onchange: () => onChange(select.value) },
    options,
  );
  return h("label", { class: "field" }, h("span", { "aria-hidden": "true" }, label), select);
}

/** @param {string} word */
export function capital(word) {
  return word.charAt(0).toUpperCase() + word.slice(1);
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Props | null | undefined} props
 * @param {Child[]} children
 */
function fill(element, props, children) {
  for (const [name, value] of Object.entries(props ?? {})) {
    if (typeof value === "function") {
      element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    } else if (name === "style") {
      for (const [key, each] of Object.entries(value ?? {})) element.style.setProperty(key, each);
    } else if (value !== false && value != null) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(...nodes(children));
  return element;
}

/** @param {Child[]} children */
function nodes(children) {
  return children
    .flat(2)
    .flatMap((child) => (child === false || child == null ? [] : [child]))
    .map((child) => (child instanceof Node ? child : visible(String(child))));
}

/**
 * As in the terminal: a control character would be a blank box, or turn the text around.
 * @param {string} text
 */
function visible(text) {
  return text.replace(/(?![\n\t])[\p{Cc}\p{Cf}]/gu, (character) => {
    const digits = Number(character.codePointAt(0)).toString(16);
    return digits.length > 2 ? `\\u${digits.padStart(4, "0")}` : `\\x${digits.padStart(2, "0")}`;
  });
}
