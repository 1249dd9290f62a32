import { Fragment, options } from 'preact';
import { spellOut } from '../base/text/hidden';

/*
 * Spells out hidden characters in all text and tooltips that the page draws, so that no component can forget to.
 * What the user types is an input's `value`, and stays as it is.
 */

const earlier = options.vnode?.bind(options);
options.vnode = (vnode) => {
  if (vnode.type === Fragment || (typeof vnode.type === 'string' && vnode.type !== 'textarea')) {
    const props = vnode.props as Record<string, unknown>;
    for (const name of ['children', 'title', 'aria-label']) if (name in props) props[name] = spelledOut(props[name]);
  }
  earlier?.(vnode);
};

function spelledOut(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(spelledOut);
  return typeof value === 'string' ? spellOut(value) : value;
}
