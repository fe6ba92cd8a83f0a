// The functions that no other part of the scenario calls.

package main

import (
	"slices"

	"sandplug.invalid/sandplug"
)

func vendor(sandbox *sandplug.Sandbox, _ nothing) object {
	var whole sandplug.WholeAccount
	ofAccount := []any{
		code(errorOf(whole.GetSecret("a"))),
		code(errorOf(whole.SetSecret("a", "a", []string{"a"}))),
		code(errorOf(whole.ListEvents("", []string{"a"}, 1, 1))),
		code(errorOf(whole.ListWebhooks())),
		code(errorOf(whole.GetWebhook("a"))),
		code(errorOf(whole.CreateWebhook("a", "http://a.invalid", []string{"a"}, "a"))),
		code(errorOf(whole.UpdateWebhook("a", "", "", []string{"a"}, ""))),
		code(errorOf(whole.EnableWebhook("a", true))),
		code(errorOf(whole.DeleteWebhook("a"))),
		code(errorOf(whole.ListDeliveries("a", ""))),
		code(errorOf(whole.GetWebhookStatistics("a"))),
		code(errorOf(whole.VerifyWebhook("a", []byte("a"), "a"))),
		code(errorOf(whole.ListTeamMetrics("a", 0, 0))),
		code(errorOf(whole.GetTeamPeak("a", "a", 0, 0))),
		code(errorOf(whole.ListSandboxMetrics([]string{"a"}))),
		code(errorOf(whole.ListTemplates())),
		code(errorOf(whole.ListDefaultTemplates())),
		code(errorOf(whole.GetTemplate("a"))),
		code(errorOf(whole.GetTemplateHistory("a"))),
		code(errorOf(whole.TemplateExists("a"))),
		code(errorOf(whole.ListBuilds("a"))),
		code(errorOf(whole.GetBuild("a", "a", 1))),
		code(errorOf(whole.GetBuildLog("a", "a"))),
		code(errorOf(whole.PublishTemplate("a", true))),
		code(errorOf(whole.NameTemplate("a", "a"))),
		code(errorOf(whole.DeleteTemplate("a"))),
		code(errorOf(whole.AssignTags("a", []string{"a"}))),
		code(errorOf(whole.RemoveTags("a", []string{"a"}))),
		code(errorOf(whole.ListTags("a"))),
		code(errorOf(whole.CountTags("a"))),
		code(errorOf(whole.TagExists("a", "a"))),
		code(errorOf(whole.ListTagGroups("a", ""))),
		code(errorOf(whole.ListTagAssignments("a", "a", ""))),
	}
	services := sandbox.Services()
	ofServices := []any{
		code(errorOf(services.DockerStatus(0))),
		code(errorOf(services.PullVolume("a", "a", 0))),
		code(errorOf(services.ListVariables())),
		code(errorOf(services.Measure())),
		code(errorOf(services.Concatenate([]string{"a"}, "a"))),
		code(errorOf(services.ListAttachedSecrets())),
		code(errorOf(services.AttachSecrets([]string{"a"}))),
		code(errorOf(services.ListExposedPorts())),
		code(errorOf(services.UnexposePort(1))),
		code(errorOf(services.ListDesktopHelpers())),
		code(errorOf(services.RestartDesktopHelper("a"))),
		code(errorOf(services.ReadDesktopHelperLog("a", true))),
		code(errorOf(services.ReadNodeTree("a", 0, 0))),
		code(errorOf(services.FindNodes("a", 0, "", ""))),
		code(errorOf(services.FocusNode("a"))),
		code(errorOf(services.InvokeNode("a", ""))),
		code(errorOf(services.SetNodeValue("a", "a"))),
		code(errorOf(services.StartRecording(""))),
		code(errorOf(services.StopRecording("a"))),
		code(errorOf(services.ListRecordings())),
		code(errorOf(services.GetRecording("a"))),
		code(errorOf(services.DeleteRecording("a"))),
	}
	return object{"account": ofAccount, "services": ofServices}
}

func remainder(_ *sandplug.Sandbox, _ nothing) object {
	sandbox := must(sandplug.SandboxOptions{Disposable: true}.Create())
	defer sandbox.Close()
	claim := must(sandplug.ClaimKey("remainder", 0))
	defer claim.Close()
	kept := []any{must(claim.Existing()) != nil, code(claim.Keep(sandbox))}

	desktop := sandbox.Desktop()
	pointing := []error{
		desktop.MoveMouse(1, 1),
		desktop.DoubleClick(1, 1),
		desktop.Drag(1, 1, 2, 2),
		desktop.Hold("left"),
		desktop.Release("left"),
		desktop.Scroll(1, 1, 1),
		errorOf(desktop.StartStream()),
	}
	_ = desktop.StopStream()

	git := sandbox.Git("r")
	check(git.Init("main", false))
	check(git.SetConfig("a.b", "c", sandplug.LocalScope))
	process := must(sandbox.Shell("printf a").Start())
	defer process.Close()
	for _, err := range process.Events() {
		check(err)
	}
	_, _ = sandplug.HTTPFailure(), sandplug.Function("a")

	recipe := sandplug.Recipe{}.Dockerfile("FROM a").Install("apt", []string{"a"}).Ready("true")
	return object{
		"kept":      kept,
		"pointed":   slices.Contains(pointing, nil),
		"conflicts": must(git.Status()).HasConflicts(),
		"built":     errorOf(recipe.Build(sandplug.BuildOptions{})) == nil,
	}
}
