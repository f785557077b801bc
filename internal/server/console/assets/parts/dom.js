// DOM construction. Every string child becomes text through escapeToNodes, never markup.

import { escapeToNodes } from './text.js';

const toNodes = (children) =>
  children.flat(Infinity).filter((child) => child || child === 0).map((child) => (child instanceof Node ? child : escapeToNodes(String(child))));

function buildElement(create, selector, children) {
  const [tag, ...qualifiers] = selector.split(/(?=[.#])/);
  const element = create(tag);
  for (const qualifier of qualifiers) {
    if (qualifier[0] === '#') element.id = qualifier.slice(1);
    else element.classList.add(qualifier.slice(1));
  }
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? '' : value);
  }
  return setChildren(element, children);
}

// h('a.link#id', {href, onclick}, children…) creates an element, as in hyperscript. The attributes are
// optional, and children that are false, null or empty are omitted.
export const h = (selector, ...children) => buildElement((tag) => document.createElement(tag), selector, children);

export const svg = (selector, ...children) => buildElement((tag) => document.createElementNS('http://www.w3.org/2000/svg', tag), selector, children);

export function setChildren(element, ...children) {
  element.replaceChildren(...toNodes(children));
  return element;
}

// saveFocus returns a function that restores the focus after the children of parent have changed. If
// the focused element was removed, it focuses the equivalent element of the child at the same index,
// or else the main element.
function saveFocus(parent) {
  const focused = document.activeElement;
  const index = [...parent.children].findIndex((child) => child.contains(focused));
  return () => {
    if (index < 0 || document.activeElement === focused) return;
    const candidates = (parent.children[index] ?? parent.lastElementChild)?.querySelectorAll(focused.localName) ?? [];
    const equivalent = [...candidates].find((node) => node.id === focused.id && node.className === focused.className);
    (focused.isConnected ? focused : equivalent ?? document.querySelector('main')).focus({ preventScroll: true });
  };
}

const nodesByParent = new WeakMap();

// syncChildren gives parent one child for each of items. A child with an unchanged key is reused,
// which preserves its focus, selection and expanded details.
export function syncChildren(parent, items, render, key = JSON.stringify) {
  const restoreFocus = saveFocus(parent);
  const previousNodes = nodesByParent.get(parent) ?? new Map();
  const nextNodes = new Map(items.map((item) => {
    const id = key(item);
    return [id, previousNodes.get(id) ?? render(item)];
  }));
  for (const [id, node] of previousNodes) if (!nextNodes.has(id)) node.remove();
  let next = parent.firstChild;
  for (const node of nextNodes.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  nodesByParent.set(parent, nextNodes);
  restoreFocus();
  return parent;
}

// syncChild renders one child from data, and renders it again only when data changes.
export const syncChild = (parent, data, render) => syncChildren(parent, [data], render);
