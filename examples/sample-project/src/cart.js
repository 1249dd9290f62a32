// All amounts are whole cents.

const FREE_SHIPPING_FROM = 5000;
const SHIPPING = 499;

/** What the items cost, before discount and shipping. */
export function subtotal(items) {
  return items.reduce((sum, item) => sum + item.price, 0);
}

/** A new cart with the item in it. Adding an item again raises its quantity. */
export function addItem(items, { name, price, quantity = 1 }) {
  if (!Number.isInteger(quantity) || quantity < 1) {
    throw new RangeError(`Cannot add ${quantity} of ${name}`);
  }
  if (!items.some((item) => item.name === name)) {
    return [...items, { name, price, quantity }];
  }
  return items.map((item) => (item.name === name ? { ...item, quantity: item.quantity + quantity } : item));
}

/** A new cart without the named item. */
export function removeItem(items, name) {
  return items.filter((item) => item.name !== name);
}

/** An empty cart and a large order ship for free. */
export function shipping(amount) {
  return amount === 0 || amount >= FREE_SHIPPING_FROM ? 0 : SHIPPING;
}

/** What the customer pays. */
export function total(items, discountPercent = 0) {
  const discounted = Math.round(subtotal(items) * (1 - discountPercent / 100));
  return discounted + shipping(discounted);
}

/** 1250 becomes "$12.50". */
export function formatPrice(cents) {
  return '$' + (cents / 100).toFixed(2);
}
