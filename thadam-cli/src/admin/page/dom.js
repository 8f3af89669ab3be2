// Makes and updates elements. Text only ever becomes a text node, so no name can be markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | false | undefined>} Attributes */

/** @param {string} namespace */
function maker(namespace) {
  /** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => Element} */
  return (tag, attributes = {}, ...children) => {
    const element = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (value !== false && value !== undefined) element.setAttribute(name, String(value));
    }
    element.append(...nodes(children));
    return element;
  };
}

export const html = maker("1999/xhtml");
export const svg = maker("2000/svg");

/** @param {Child[]} children */
function nodes(children) {
  return children.flatMap((it) => (!it ? [] : typeof it === "string" ? new Text(it) : it));
}

/** @param {string} id */
export function byId(id) {
  // Inputs and selects have a value, and nothing asks for that of another element.
  return /** @type {HTMLElement & { value: string }} */ (document.getElementById(id));
}

/**
 * Makes `parent` hold `children`. It changes only what differs, so that selected text, the focus
 * and scroll positions outlast an update.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function update(parent, ...children) {
  const [olds, wanted] = [[...parent.childNodes], nodes(children)];
  olds.slice(wanted.length).forEach((old) => old.remove());
  wanted.forEach((node, index) => {
    const old = olds[index];
    if (!old) {
      parent.append(node);
    } else if (old.nodeName !== node.nodeName) {
      old.replaceWith(node);
    } else if (old instanceof Element && node instanceof Element) {
      for (const name of old.getAttributeNames()) {
        if (!node.hasAttribute(name)) old.removeAttribute(name);
      }
      for (const { name, value } of node.attributes) {
        if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      }
      update(old, ...node.childNodes);
    } else if (old.nodeValue !== node.nodeValue) {
      old.nodeValue = node.nodeValue;
    }
  });
}
