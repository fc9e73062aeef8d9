package site_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/mirrorform/mirrorform/internal/testenv"
)

// browser drives one tab of headless Chromium over the DevTools pipe.
type browser struct {
	t       *testing.T
	to      *os.File
	from    *bufio.Reader
	id      int
	session string
	loaded  bool
	// requests is what the tab has asked for, and complaints what it has logged or thrown.
	requests, complaints []string
}

type params map[string]any

func startBrowser(t *testing.T) *browser {
	t.Helper()
	path, home := testenv.Tool(t, "chromium"), t.TempDir()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--disable-dev-shm-usage", "--hide-scrollbars", "--no-proxy-server", "--ignore-certificate-errors",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe", "--user-data-dir=" + home,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it will not start as root otherwise
	}
	commands, to, err := os.Pipe()
	check(t, err)
	from, replies, err := os.Pipe()
	check(t, err)
	cmd := exec.Command(path, args...)
	cmd.Env, cmd.ExtraFiles = testenv.Environ(home), []*os.File{commands, replies}
	// Wait reads this to its end, and so outlasts the children that write to home.
	cmd.Stderr = t.Output()
	check(t, cmd.Start())
	_, _ = commands.Close(), replies.Close()
	t.Cleanup(func() {
		_ = to.Close() // which ends the browser
		defer time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		_, _ = cmd.Wait(), from.Close()
	})
	check(t, from.SetReadDeadline(time.Now().Add(5*time.Minute)))

	b := &browser{t: t, to: to, from: bufio.NewReader(from)}
	b.call("Browser.grantPermissions", params{"permissions": []string{"clipboardReadWrite", "clipboardSanitizedWrite"}})
	target := decode[struct{ TargetID string }](t, b.call("Target.createTarget", params{"url": "about:blank"}))
	b.session = decode[struct{ SessionID string }](t, b.call("Target.attachToTarget", params{"targetId": target.TargetID, "flatten": true})).SessionID
	for _, domain := range []string{"Page", "Network", "Log", "Runtime"} {
		b.call(domain+".enable", params{})
	}
	b.call("Emulation.setFocusEmulationEnabled", params{"enabled": true})
	return b
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decode[T any](t *testing.T, data []byte) (value T) {
	t.Helper()
	check(t, json.Unmarshal(data, &value))
	return value
}

type message struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

func (b *browser) receive() message {
	b.t.Helper()
	data, err := b.from.ReadBytes(0)
	check(b.t, err)
	m := decode[message](b.t, data[:len(data)-1])
	switch m.Method {
	case "Page.loadEventFired":
		b.loaded = true
	case "Network.requestWillBeSent":
		b.requests = append(b.requests, decode[struct{ Request struct{ URL string } }](b.t, m.Params).Request.URL)
	case "Log.entryAdded", "Runtime.exceptionThrown":
		b.complaints = append(b.complaints, string(m.Params))
	}
	return m
}

func (b *browser) call(method string, with params) json.RawMessage {
	b.t.Helper()
	b.id++
	command := params{"id": b.id, "method": method, "params": with}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	data, err := json.Marshal(command)
	check(b.t, err)
	_, err = b.to.Write(append(data, 0))
	check(b.t, err)
	for {
		if m := b.receive(); m.ID == b.id && m.Error != nil {
			b.t.Fatalf("%s: %s", method, m.Error)
		} else if m.ID == b.id {
			return m.Result
		}
	}
}

// navigate does something that loads a page, and waits for that page.
func (b *browser) navigate(action func()) {
	b.t.Helper()
	b.loaded = false
	for action(); !b.loaded; {
		b.receive()
	}
}

func (b *browser) open(url string) {
	b.t.Helper()
	b.navigate(func() { b.call("Page.navigate", params{"url": url}) })
}

// eval returns the value of an expression, as text.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	reply := b.call("Runtime.evaluate", params{"expression": expression, "awaitPromise": true, "returnByValue": true})
	got := decode[struct {
		Result           struct{ Value json.RawMessage }
		ExceptionDetails json.RawMessage
	}](b.t, reply)
	if got.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, got.ExceptionDetails)
	}
	var text string
	if json.Unmarshal(got.Result.Value, &text) != nil {
		return string(got.Result.Value)
	}
	return text
}

func (b *browser) expect(expression, want string) {
	b.t.Helper()
	if got := b.eval(expression); got != want {
		b.t.Errorf("%s is %q, want %q", expression, got, want)
	}
}

// press types "Tab", "Enter" or characters.
func (b *browser) press(keys ...string) {
	b.t.Helper()
	for _, key := range keys {
		event := params{"type": "keyDown", "key": key, "text": key}
		switch key {
		case "Tab":
			event["text"], event["windowsVirtualKeyCode"] = "", 9
		case "Enter":
			event["text"], event["windowsVirtualKeyCode"] = "\r", 13
		}
		b.call("Input.dispatchKeyEvent", event)
		b.call("Input.dispatchKeyEvent", params{"type": "keyUp", "key": key})
	}
}

func (b *browser) screen(width, height int, scheme string) {
	b.t.Helper()
	b.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
	b.call("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": scheme}}})
}

func (b *browser) screenshot() []byte {
	b.t.Helper()
	return decode[struct{ Data []byte }](b.t, b.call("Page.captureScreenshot", params{})).Data
}
