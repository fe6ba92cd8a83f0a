import { settings, tool, z } from "@sandplug/guest";

export const Settings = z.object({
  greeting: z.string().nullable().default(null).describe("What to say."),
  times: z.int().nullable().default(null),
});

export const configured = tool({
  description: "Returns its settings.",
  annotations: { readOnlyHint: true, openWorldHint: false },
  needs: ["state", "folders.read:data"],
  output: Settings,
  run: () => settings(Settings),
});
