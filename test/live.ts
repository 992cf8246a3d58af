export const { REINS_MODEL: model, REINS_BASE_URL: baseUrl } = process.env;
if (!model)
  throw new Error("Set REINS_MODEL and REINS_BASE_URL. See scripts/local-model/serve.sh.");
