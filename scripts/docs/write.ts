// `npm run docs`: writes all that is generated from the source.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { commandsPage } from './commands-page';
import { editorSettings } from './manifest';
import { settingsPage } from './settings-page';

const pathOf = (file: string): string => join(__dirname, '../..', file);

writeFileSync(pathOf('docs/commands.md'), commandsPage());
writeFileSync(pathOf('docs/settings.md'), settingsPage());

const manifest = JSON.parse(readFileSync(pathOf('package.json'), 'utf8'));
manifest.contributes.configuration.properties = editorSettings();
writeFileSync(pathOf('package.json'), `${JSON.stringify(manifest, null, 2)}\n`);
