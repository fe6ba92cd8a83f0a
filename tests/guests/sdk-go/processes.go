package main

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"time"

	"sandplug.invalid/sandplug"
)

func exitCode(status sandplug.ExitStatus) any {
	if status.Code < 0 {
		return nil
	}
	return status.Code
}

func summary(result sandplug.Result, err error) object {
	check(err)
	return object{
		"code":    exitCode(result.ExitStatus),
		"stdout":  string(result.Stdout),
		"stderr":  string(result.Stderr),
		"dropped": result.DroppedBytes,
	}
}

func stdout(command *sandplug.Cmd) string { return string(must(command.Output())) }

func line(reader io.Reader) string { return must(bufio.NewReader(reader).ReadString('\n')) }

func rest(reader io.Reader) string { return string(must(io.ReadAll(reader))) }

func startOpen(command *sandplug.Cmd) *sandplug.Process {
	command.OpenStdin = true
	return must(command.Start())
}

func isAmong(running []sandplug.ProcessInfo, process *sandplug.Process) bool {
	return slices.ContainsFunc(running, func(info sandplug.ProcessInfo) bool { return info.ID == process.ID() })
}

func commands(sandbox *sandplug.Sandbox, _ nothing) object {
	settings := sandbox.Shell("echo $A $PWD $(whoami); cat")
	settings.Env = map[string]string{"A": "é"}
	settings.Dir, settings.User, settings.Stdin = "/tmp", "root", []byte("input")
	capped := sandbox.Shell("printf 0123456789")
	capped.MaxOutput = 4
	sh := sandbox.Shell("echo $0")
	sh.Shell = "sh"
	login := sandbox.Shell("shopt -q login_shell")
	login.Login = true
	return object{
		"failing":  summary(sandbox.Shell("printf o; printf e >&2; exit 3").Run()),
		"capped":   summary(capped.Run()),
		"argv":     stdout(sandbox.Command("printf", "%s|", "a b", "$HOME", "-n", "")),
		"settings": stdout(settings),
		"shell":    stdout(sh),
		"login":    must(login.Run()).Success(),
		"missing":  must(sandbox.Command("no-such-program").Run()).Code,
	}
}

func streaming(sandbox *sandplug.Sandbox, _ nothing) object {
	first := startOpen(sandbox.Shell("cat; echo done >&2; echo bye"))
	must(fmt.Fprintln(first, "one 🦀"))
	reply := line(first)
	_, ended, err := first.WaitTimeout(0)
	check(err)
	check(first.Close())

	listed := isAmong(must(sandbox.Processes()), first)
	second := must(sandbox.Attach(first.ID()))
	defer second.Close()
	must(fmt.Fprintln(second, "two"))
	check(second.CloseStdin())
	split := must(sandbox.Shell(`printf '\360\237'; sleep 0.2; printf '\246\200'`).Start())
	defer split.Close()
	return object{
		"reply":   reply,
		"running": !ended,
		"listed":  listed,
		"rest":    rest(second),
		"end":     summary(second.Finish()),
		"split":   rest(split),
	}
}

type liveInput struct {
	Script string `json:"script"`
	Keep   int    `json:"keep"`
}

func live(sandbox *sandplug.Sandbox, input liveInput) object {
	return summary(sandbox.Shell(input.Script).RunLive(input.Keep))
}

func signals(sandbox *sandplug.Sandbox, _ nothing) object {
	polite := must(sandbox.Shell("trap 'exit 7' TERM; echo; while :; do sleep 0.1; done").Start())
	defer polite.Close()
	line(polite)
	check(polite.Signal(sandplug.SIGTERM))
	stubborn := must(sandbox.Command("sleep", "600").Start())
	defer stubborn.Close()
	check(stubborn.Kill())
	return object{"handled": exitCode(must(polite.Wait())), "killed": exitCode(must(stubborn.Wait()))}
}

func terminal(sandbox *sandplug.Sandbox, _ nothing) object {
	options := sandplug.TerminalOptions{Rows: 24, Cols: 80}
	first := must(sandbox.Shell("stty -echo; stty size; read line; stty size; echo $line").StartTerminal(options))
	before := line(first)
	check(first.Close())

	listed := isAmong(must(sandbox.Terminals()), first)
	second := must(sandbox.AttachTerminal(first.ID()))
	defer second.Close()
	check(second.Resize(40, 120))
	must(fmt.Fprintln(second, "héllo"))

	options.Raw = true
	raw := must(sandbox.Command("head", "-c", "3").StartTerminal(options))
	defer raw.Close()
	must(io.WriteString(raw, "\x03\r\n"))
	return object{
		"before": before,
		"listed": listed,
		"after":  rest(second),
		"raw":    numbers(must(raw.Finish()).Stdout),
	}
}

func parallel(sandbox *sandplug.Sandbox, _ nothing) object {
	cat := sandbox.Command("cat")
	a, b, c := startOpen(cat), startOpen(cat), startOpen(cat)
	defer a.Close()
	defer b.Close()
	defer c.Close()
	exits := []sandplug.Waitable{a.Exit(), b.Exit(), c.Exit()}
	idle := must(sandplug.WaitAny(20*time.Millisecond, exits...))
	must(fmt.Fprintln(b, "x"))
	readable := must(sandplug.WaitAny(sandplug.Forever, a, b))
	check(c.CloseStdin())
	first := must(sandplug.WaitAny(sandplug.Forever, exits...))
	check(a.CloseStdin())
	must(a.Wait())
	then := must(sandplug.WaitAny(sandplug.Forever, exits...))
	return object{"idle": idle, "readable": readable, "first": first, "then": then}
}

func timeout(sandbox *sandplug.Sandbox, _ nothing) object {
	command := sandbox.Shell("echo a; sleep 600; echo b")
	command.Timeout = 2 * time.Second
	result, err := command.Run()
	return object{"timed_out": result.TimedOut, "output": summary(result, err)}
}
