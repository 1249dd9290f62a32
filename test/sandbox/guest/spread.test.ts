import assert from 'node:assert/strict';
import { spread } from '../../../src/sandbox/guest/search';

describe('a listing that does not fit', () => {
  const large = Array.from({ length: 500 }, (_, index) => `app/locale/${1000 + index}.po`);
  const rest = ['app/views.py', 'setup.py', 'tests/deep/down/test_a.py'];
  const paths = ['README', ...large, ...rest];

  it('shows every folder, though a large one comes first', () => {
    assert.deepEqual(spread(paths, 6).sort(), ['README', ...large.slice(0, 2), ...rest]);
  });

  it('leaves nothing out below the limit, outside the project too', () => {
    assert.deepEqual(spread(paths, 504).sort(), paths);
    assert.deepEqual(spread(['/a/b', '/a/c/d', '/e'], 3).sort(), ['/a/b', '/a/c/d', '/e']);
  });
});
