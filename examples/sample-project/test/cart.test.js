import assert from 'node:assert/strict';
import { test } from 'node:test';
import { addItem, formatPrice, removeItem, subtotal, total } from '../src/cart.js';

const rope = { name: 'rope', price: 12000, quantity: 1 };
const chalk = { name: 'chalk', price: 350, quantity: 1 };

test('the subtotal counts every unit of an item', () => {
  assert.equal(subtotal([rope, { ...chalk, quantity: 3 }]), 13050);
});

test('adding an item again raises its quantity', () => {
  assert.deepEqual(addItem([chalk], chalk), [{ ...chalk, quantity: 2 }]);
});

test('removing an item leaves the others', () => {
  assert.deepEqual(removeItem([rope, chalk], 'rope'), [chalk]);
});

test('only a small order pays for shipping', () => {
  assert.equal(total([chalk]), 849);
  assert.equal(total([rope], 10), 10800);
});

test('prices show as dollars and cents', () => {
  assert.equal(formatPrice(1250), '$12.50');
});
