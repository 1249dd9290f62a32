import * as z from 'zod';
import { EDITOR_PREFERENCES, SETTINGS, type SettingRow } from '../../src/harness/protocol/settings';

type Row = Pick<SettingRow, 'schema' | 'editor'> & { help?: string };

/** `contributes.configuration.properties` of package.json. */
export function editorSettings(): Record<string, object> {
  const rows = Object.entries<Row>({ ...SETTINGS, ...EDITOR_PREFERENCES }).filter(([, { editor }]) => editor);
  return Object.fromEntries(rows.map(([name, row]) => [`belay.${name}`, propertyOf(row)]));
}

function propertyOf({ schema, help, editor = {} }: Row): object {
  const { $schema, minLength, maximum, ...shape } = z.toJSONSchema(schema);
  const { order, enumDescriptions, description = `${help}.` } = editor;
  const property = {
    order,
    ...shape,
    maximum: maximum === Number.MAX_SAFE_INTEGER ? undefined : maximum,
    ...(editor.default === undefined ? startingEmpty(shape) : { default: editor.default }),
    enumDescriptions,
    // With any other scope, a repository could change the setting, and so where the user's key is sent.
    scope: 'application',
    markdownDescription: description,
  };
  return JSON.parse(JSON.stringify(property)) as object;
}

/** VS Code needs a default of the setting's own type, so the type is widened by a value that stands for "not set". */
function startingEmpty({ type, enum: values }: z.core.JSONSchema.BaseSchema): object {
  if (type === 'string') return { enum: values && ['', ...values], default: '' };
  return { type: [type, 'null'], enum: type === 'boolean' ? [null, true, false] : undefined, default: null };
}
