// The functions that no other part of the scenario calls.

import { Recipe, Sandbox, account, tool } from "@sandplug/guest";

import { code } from "./caught.ts";

export const vendor = tool({
  description: "Calls each function of the account and of the services, and gives the codes.",
  run() {
    const ofAccount = [
      code(() => account.getSecret("a")),
      code(() => account.setSecret("a", "a", ["a"])),
      code(() => account.listEvents(undefined, ["a"], 1, 1)),
      code(() => account.listWebhooks()),
      code(() => account.getWebhook("a")),
      code(() => account.createWebhook("a", "http://a.invalid", ["a"], "a")),
      code(() => account.updateWebhook("a", undefined, undefined, ["a"])),
      code(() => account.enableWebhook("a", true)),
      code(() => account.deleteWebhook("a")),
      code(() => account.listDeliveries("a")),
      code(() => account.getWebhookStatistics("a")),
      code(() => account.verifyWebhook("a", new Uint8Array(1), "a")),
      code(() => account.listTeamMetrics("a")),
      code(() => account.getTeamPeak("a", "a")),
      code(() => account.listSandboxMetrics(["a"])),
      code(() => account.listTemplates()),
      code(() => account.listDefaultTemplates()),
      code(() => account.getTemplate("a")),
      code(() => account.getTemplateHistory("a")),
      code(() => account.templateExists("a")),
      code(() => account.listBuilds("a")),
      code(() => account.getBuild("a", "a", 1)),
      code(() => account.getBuildLog("a", "a")),
      code(() => account.publishTemplate("a", true)),
      code(() => account.nameTemplate("a", "a")),
      code(() => account.deleteTemplate("a")),
      code(() => account.assignTags("a", ["a"])),
      code(() => account.removeTags("a", ["a"])),
      code(() => account.listTags("a")),
      code(() => account.countTags("a")),
      code(() => account.tagExists("a", "a")),
      code(() => account.listTagGroups("a")),
      code(() => account.listTagAssignments("a", "a")),
    ];
    using sandbox = Sandbox.create();
    const services = sandbox.services;
    const ofServices = [
      code(() => services.dockerStatus(0)),
      code(() => services.pullVolume("a", "a", 0)),
      code(() => services.listVariables()),
      code(() => services.measure()),
      code(() => services.concatenate(["a"], "a")),
      code(() => services.listAttachedSecrets()),
      code(() => services.attachSecrets(["a"])),
      code(() => services.listExposedPorts()),
      code(() => services.unexposePort(1)),
      code(() => services.listDesktopHelpers()),
      code(() => services.restartDesktopHelper("a")),
      code(() => services.readDesktopHelperLog("a", true)),
      code(() => services.readNodeTree("a")),
      code(() => services.findNodes("a")),
      code(() => services.focusNode("a")),
      code(() => services.invokeNode("a")),
      code(() => services.setNodeValue("a", "a")),
      code(() => services.startRecording()),
      code(() => services.stopRecording("a")),
      code(() => services.listRecordings()),
      code(() => services.getRecording("a")),
      code(() => services.deleteRecording("a")),
    ];
    return { account: ofAccount, services: ofServices };
  },
});

export const remainder = tool({
  description: "Calls the rest, with a desktop that was never started.",
  run() {
    using sandbox = Sandbox.create({ disposable: true });
    using claim = Sandbox.claim("remainder");
    const kept = [claim.existing() !== undefined, code(() => claim.keep(sandbox))];

    const desktop = sandbox.desktop;
    const pointing = [
      code(() => desktop.moveMouse(1, 1)),
      code(() => desktop.doubleClick(1, 1)),
      code(() => desktop.drag(1, 1, 2, 2)),
      code(() => desktop.hold()),
      code(() => desktop.release()),
      code(() => desktop.scroll(1, 1, 1)),
      code(() => desktop.startStream()),
    ];
    code(() => desktop.stopStream());

    const git = sandbox.git("r");
    git.init();
    git.setConfig("a.b", "c");
    using cell = sandbox.code.start("1");
    while (cell.nextEvent() === undefined);
    using process = sandbox.commands.start("printf a");
    if ([...process.chunks()].length !== 1) throw new Error("the output is not one chunk");

    const recipe = new Recipe().dockerfile("FROM a").install("apt", ["a"]).ready("true");
    return {
      kept,
      pointed: pointing.includes(null),
      conflicts: git.status().hasConflicts,
      built: code(() => recipe.build()) === null,
    };
  },
});
