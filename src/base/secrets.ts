const SECRET_NAME = /(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL)S?(?:_|$)/i;
/**
 * The URL's start may have been masked already, as `${NAME}`. The `@` is optional so that text
 * without one is read once, not again from each placeholder in it.
 */
const URL_PASSWORD = /((?:(?<=:)\/\/[^\s:/@]*|\$\{\w+\}[\w.%-]*):)[^\s/@]+(@?)/g;
/** Shorter values, such as "1" or "true", would mask ordinary text. */
const SHORTEST_SECRET = 8;

/** Replaces passwords in URLs, and the values of environment variables named like secrets. */
export function maskSecrets(text: string): string {
  return secretMasker()(text);
}

/** `maskSecrets` for many texts at once, since reading the environment is most of its cost. */
export function secretMasker(): (text: string) => string {
  const secrets = Object.keys(process.env).flatMap((name) => {
    const value = SECRET_NAME.test(name) ? process.env[name] : undefined;
    if (!value || value.length < SHORTEST_SECRET) return [];
    const forms = new Set([value, JSON.stringify(value).slice(1, -1)]);
    return [...forms].map((form) => ({ name, form }));
  });
  // A secret that had a part masked first would no longer be found, and the rest would show.
  secrets.sort((a, b) => b.form.length - a.form.length);
  return (text) =>
    secrets
      .reduce((masked, { name, form }) => masked.split(form).join(`\${${name}}`), text)
      .replace(URL_PASSWORD, (found, start, at) => (at ? `${start}***@` : found));
}
