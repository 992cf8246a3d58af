const SECRET_NAME = /(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL)S?(?:_|$)/i;
const URL_PASSWORD = /(:\/\/[^\s:/@]*:)[^\s/@]+@/g;
/** Shorter values, such as "1" or "true", would mask ordinary text. */
const SHORTEST_SECRET = 8;

/** Replaces passwords in URLs, and the values of environment variables named like secrets. */
export function maskSecrets(text: string): string {
  let masked = text.replace(URL_PASSWORD, "$1***@");
  for (const name of Object.keys(process.env)) {
    const value = SECRET_NAME.test(name) ? process.env[name] : undefined;
    if (value && value.length >= SHORTEST_SECRET) masked = masked.split(value).join(`\${${name}}`);
  }
  return masked;
}
