// Has each library come up with 42.

import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { plugin, tool } from "@sandplug/guest";
import { generateText, stepCountIs, tool as aiTool } from "ai";
import { load } from "cheerio";
import { differenceInDays } from "date-fns";
import { sum } from "lodash-es";
import { marked } from "marked";
import OpenAI from "openai";
import Papa from "papaparse";
import { parse } from "yaml";
import * as z from "zod";

const messages = [{ role: "user", content: "What is it?" }];

const LIBRARIES = {
  async ai(url) {
    const model = createOpenAI({ baseURL: `${url}/v1`, apiKey: "none" }).chat("m");
    const times = aiTool({ inputSchema: z.object({ n: z.number() }), execute: ({ n }) => n * 7 });
    return (await generateText({ model, messages, tools: { times }, stopWhen: stepCountIs(3) }))
      .text;
  },
  async "@anthropic-ai/sdk"(url) {
    const client = new Anthropic({ baseURL: url, apiKey: "none" });
    return (await client.messages.create({ model: "m", max_tokens: 9, messages })).content[0].text;
  },
  async openai(url) {
    const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: "none" });
    const { choices } = await client.chat.completions.create({ model: "m", messages });
    return choices[0].message.content;
  },
  cheerio: () => load("<p><b>42</b>")("p b").text(),
  "date-fns": () => differenceInDays("2024-02-12", "2024-01-01"),
  "lodash-es": () => sum([40, 2]),
  marked: () => marked.lexer("# 42")[0].text,
  papaparse: () => Papa.parse("a;b\n1;42", { header: true }).data[0].b,
  yaml: () => parse("a: [42]").a[0],
  zod: () => z.coerce.number().parse("42.0"),
};

const call = tool({
  description: "Calls one.",
  input: z.object({ library: z.string(), url: z.string() }),
  run: async ({ library, url }) => String(await LIBRARIES[library](url)),
});

export default plugin({ capabilities: ["http"], tools: { call } });
