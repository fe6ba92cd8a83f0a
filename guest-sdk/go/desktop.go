package sandplug

import (
	"sandplug.invalid/sandplug/internal/abi"
	desktop "sandplug.invalid/sandplug/internal/wit/imports/sandplug_host_desktop"
)

// A Desktop is a sandbox's screen, mouse and keyboard. It must be started first.
type Desktop struct{ sandbox *Sandbox }

// A Point is X and Y in pixels from the top left, or a width and a height.
type Point = desktop.Point

// A Window has an Id, a Title, its X, Y, Width and Height, and IsActive.
type Window = desktop.Window

// Desktop returns its screen, mouse and keyboard.
func (s *Sandbox) Desktop() Desktop { return Desktop{s} }

// Start starts it, and returns once it takes input. One that runs must have this size.
func (d Desktop) Start(width int, height int) error {
	return errorOf(ask(func() done { return desktop.Start(d.sandbox.handle, clamp(width), clamp(height)) }))
}

// Stop ends it, with its windows.
func (d Desktop) Stop() error {
	return errorOf(ask(func() done { return desktop.Stop(d.sandbox.handle) }))
}

// Screenshot returns the whole screen, as a PNG.
func (d Desktop) Screenshot() ([]byte, error) {
	return ask(func() result[[]byte] { return desktop.Screenshot(d.sandbox.handle) })
}

// MoveMouse moves the pointer.
func (d Desktop) MoveMouse(x int, y int) error {
	return errorOf(ask(func() done { return desktop.MoveMouse(d.sandbox.handle, clamp(x), clamp(y)) }))
}

// Click clicks the left, middle or right button there.
func (d Desktop) Click(x int, y int, button string) error {
	return errorOf(ask(func() done { return desktop.Click(d.sandbox.handle, clamp(x), clamp(y), button) }))
}

// DoubleClick clicks the left button there twice.
func (d Desktop) DoubleClick(x int, y int) error {
	return errorOf(ask(func() done { return desktop.DoubleClick(d.sandbox.handle, clamp(x), clamp(y)) }))
}

// Hold presses a button where the pointer is.
func (d Desktop) Hold(button string) error {
	return errorOf(ask(func() done { return desktop.Hold(d.sandbox.handle, button) }))
}

// Release lets it go.
func (d Desktop) Release(button string) error {
	return errorOf(ask(func() done { return desktop.Release(d.sandbox.handle, button) }))
}

// Drag drags with the left button.
func (d Desktop) Drag(x int, y int, toX int, toY int) error {
	return errorOf(ask(func() done { return desktop.Drag(d.sandbox.handle, clamp(x), clamp(y), clamp(toX), clamp(toY)) }))
}

// Scroll turns the wheel there by up to 1,000 steps: down, or if negative up.
func (d Desktop) Scroll(x int, y int, steps int) error {
	return errorOf(ask(func() done {
		return desktop.Scroll(d.sandbox.handle, clamp(x), clamp(y), int32(min(max(steps, -1001), 1001)))
	}))
}

// TypeText types up to 64 KiB.
func (d Desktop) TypeText(content string) error {
	return errorOf(ask(func() done { return desktop.TypeText(d.sandbox.handle, content) }))
}

// Press presses a key or a chord, such as enter or ctrl+shift+t.
func (d Desktop) Press(keys string) error {
	return errorOf(ask(func() done { return desktop.Press(d.sandbox.handle, keys) }))
}

// Launch starts a program on it, and returns at once.
func (d Desktop) Launch(argv []string) error {
	return errorOf(ask(func() done { return desktop.Launch(d.sandbox.handle, argv) }))
}

// StopStream stops serving it to browsers.
func (d Desktop) StopStream() error {
	return errorOf(ask(func() done { return desktop.StopStream(d.sandbox.handle) }))
}

// Pointer returns where the pointer is.
func (d Desktop) Pointer() (Point, error) {
	return ask(func() result[Point] { return desktop.Pointer(d.sandbox.handle) })
}

// Windows returns its windows that have a title.
func (d Desktop) Windows() ([]Window, error) {
	return ask(func() result[[]Window] { return desktop.Windows(d.sandbox.handle) })
}

// Size returns the size of its screen, which is zero if it is not running.
func (d Desktop) Size() (Point, error) {
	size, err := ask(func() result[abi.Option[Point]] { return desktop.Size(d.sandbox.handle) })
	return size.Value, err
}

// StartStream serves it to browsers, at a URL that holds a password. Needs [Ports].
func (d Desktop) StartStream() (PortURL, error) {
	way, err := ask(func() result[desktop.PortUrl] { return desktop.StartStream(d.sandbox.handle) })
	return PortURL{way.Url, mapOf(way.Headers)}, err
}
