import type {
  LanguageModelV3,
  LanguageModelV3CallOptions,
  LanguageModelV3GenerateResult,
} from "@ai-sdk/provider";
import { digestOf, toJson } from "../base/json.js";
import { maskSecrets } from "../base/secrets.js";
import { isOverflow } from "../models/language-model.js";
import type { Notebook } from "./notebook.js";
import { type Line, transcriptOf } from "./transcript.js";

export type Sample = Pick<LanguageModelV3GenerateResult, "content" | "finishReason" | "usage">;

export interface Cost {
  modelCalls: number;
  inputTokens: number;
  outputTokens: number;
}

const COMPLETE = ["stop", "tool-calls", "length"];

/**
 * Stands between one trial and its models, and counts what they cost.
 *
 * A request that this trial of this task has made before, in any arm, gets the reply that it got then.
 * So two arms differ only from the point where the part between them acts: the model's noise up to there
 * cancels out, and is paid for once.
 */
export class Sampler {
  readonly cost: Cost = { modelCalls: 0, inputTokens: 0, outputTokens: 0 };
  /** The latest request of the conversation, and its reply. */
  transcript: Line[] = [];
  /** Whether the latest request was too long or was filtered. Another try would go no better. */
  wasRefused = false;
  readonly #samples: Notebook<Sample>;
  readonly #task: string;
  readonly #trial: number;
  readonly #asked: string[] = [];

  constructor(samples: Notebook<Sample>, task: string, trial: number) {
    this.#samples = samples;
    this.#task = task;
    this.#trial = trial;
  }

  /** The same for two trials whose models were asked the same things. */
  get course(): string {
    return digestOf(this.#asked);
  }

  wrap(model: LanguageModelV3, address: string | undefined): LanguageModelV3 {
    const { specificationVersion, provider, modelId, supportedUrls } = model;
    return {
      specificationVersion,
      provider,
      modelId,
      supportedUrls,
      doGenerate: async (options) => ({
        ...(await this.#draw(model, address, options)),
        warnings: [],
      }),
      doStream: () =>
        Promise.reject(new Error("An eval takes replies whole, and does not stream.")),
    };
  }

  async #draw(
    model: LanguageModelV3,
    address: string | undefined,
    given: LanguageModelV3CallOptions,
  ): Promise<Sample> {
    // With one seed for all, the trials of a task would be one trial.
    const seed = given.seed === undefined ? undefined : given.seed + this.#trial - 1;
    const options = { ...given, seed };
    const { abortSignal, headers, ...request } = options;
    const asked = digestOf([model.provider, model.modelId, address ?? "", toJson(request)]);
    const repeats = this.#asked.filter((earlier) => earlier === asked).length;
    const key = `${this.#task} ${this.#trial} ${asked} ${repeats}`;
    const sample = this.#samples.get(key) ?? (await this.#ask(model, options, key));
    this.#asked.push(asked);
    this.cost.modelCalls++;
    this.cost.inputTokens += sample.usage.inputTokens.total ?? 0;
    this.cost.outputTokens += sample.usage.outputTokens.total ?? 0;
    if (!options.providerOptions?.reins)
      this.transcript = transcriptOf(options.prompt, sample.content);
    return structuredClone(sample);
  }

  async #ask(
    model: LanguageModelV3,
    options: LanguageModelV3CallOptions,
    key: string,
  ): Promise<Sample> {
    const { content, finishReason, usage } = await model
      .doGenerate(options)
      .then(undefined, (error: unknown) => {
        this.wasRefused = isOverflow(error);
        throw error;
      });
    this.wasRefused = finishReason.unified === "content-filter";
    const sample = { content, finishReason, usage };
    const text = JSON.stringify(content);
    if (COMPLETE.includes(finishReason.unified) && maskSecrets(text) === text)
      this.#samples.set(key, sample);
    return sample;
  }
}
