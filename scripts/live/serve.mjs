// `npm run serve:model`: serves the small real model until Ctrl-C. Its base URL is the only line on stdout.
import { serveModel } from './model.mjs';

try {
  const { baseUrl, model, ended } = await serveModel();
  console.log(baseUrl);
  console.error(`Use it with --model compat/${model} --base-url ${baseUrl}`);
  throw new Error(`llama-server ended:\n${await ended()}`);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
