import { mkdirSync, readFileSync, rmSync } from 'node:fs';
import { installNodePackages } from './rig/node-packages.mjs';
import { run } from './rig/programs.mjs';

const { repository } = JSON.parse(readFileSync('package.json', 'utf8'));
// Without a repository, vsce has nothing to make the changelog's relative links absolute with.
const unpublished = repository ? [] : ['--allow-missing-repository', '--no-rewrite-relative-links'];
const paths = ['--readme-path', 'media/marketplace.md', '--out', 'out/belay.vsix'];
const vsce = ['node_modules/@vscode/vsce/vsce', 'package', '--no-dependencies', ...paths];

rmSync('dist', { recursive: true, force: true });
mkdirSync('out', { recursive: true });
try {
  await installNodePackages();
  await run(process.execPath, ['esbuild.mjs'], { show: true });
  await run(process.execPath, [...vsce, ...unpublished], { show: true });
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
