// Package wasihttp sends net/http's requests over wasi:http. It needs [sandplug.HTTP].
//
// The host adds the secrets that are bound to a server, and checks each redirect anew.
// The build adds this package to any plugin that has net/http, whose requests then come here.
package wasihttp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"sandplug.invalid/sandplug"
	"sandplug.invalid/sandplug/internal/abi"
	handler "sandplug.invalid/sandplug/internal/wit/imports/wasi_http_outgoing_handler"
	types "sandplug.invalid/sandplug/internal/wit/imports/wasi_http_types"
	streams "sandplug.invalid/sandplug/internal/wit/imports/wasi_io_streams"
)

// writeBytes is the most that WASI writes at once.
const writeBytes = 4096

// Client is like [http.DefaultClient].
var Client = &http.Client{Transport: Transport{}}

func init() {
	if usual, ok := http.DefaultTransport.(*http.Transport); ok {
		usual.RegisterProtocol("http", Transport{})
		// Or it would register HTTP/2 for this scheme at its first use.
		usual.ForceAttemptHTTP2, usual.TLSNextProto = false, map[string]func(string, *tls.Conn) http.RoundTripper{}
		usual.RegisterProtocol("https", Transport{})
	}
}

// Transport is an [http.RoundTripper]. A request blocks every goroutine, so it heeds a
// context's deadline, and not its cancellation.
type Transport struct {
	// Timeout is how long the server may be silent. Default: until the request's deadline.
	Timeout time.Duration
}

// RoundTrip returns at the head of the response. Its errors are [*sandplug.Failure].
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Body != nil {
		defer request.Body.Close()
	}
	outgoing, err := head(request)
	if err != nil {
		return nil, err
	}
	body := outgoing.Body().Ok()
	sent := handler.Handle(outgoing, abi.Some(t.options(request)))
	if sent.Tag() != abi.ResultOk {
		body.Drop()
		return nil, sandplug.HTTPFailure()
	}
	pending := sent.Ok()
	defer pending.Drop()
	if err := write(body, request.Body); err != nil {
		return nil, err
	}
	ready := pending.Subscribe()
	ready.Block()
	ready.Drop()
	incoming := pending.Get().Value.Ok().Ok()
	if incoming == nil {
		return nil, sandplug.HTTPFailure()
	}
	return response(incoming, request), nil
}

func (t Transport) options(request *http.Request) *types.RequestOptions {
	options, silence := types.MakeRequestOptions(), t.Timeout
	if deadline, ok := request.Context().Deadline(); ok {
		left := max(time.Until(deadline), 1)
		silence = min(cmp.Or(silence, left), left)
	}
	if silence > 0 {
		options.SetFirstByteTimeout(abi.Some(uint64(silence)))
		options.SetBetweenBytesTimeout(abi.Some(uint64(silence)))
	}
	return options
}

func head(request *http.Request) (*types.OutgoingRequest, error) {
	var entries []abi.Tuple2[string, []byte]
	add := func(name, value string) {
		entries = append(entries, abi.Tuple2[string, []byte]{F0: strings.ToValidUTF8(name, " "), F1: []byte(value)})
	}
	for name, values := range request.Header {
		for _, value := range values {
			add(name, value)
		}
	}
	method := cmp.Or(request.Method, http.MethodGet)
	isEmpty := request.Body == nil || request.Body == http.NoBody
	if request.ContentLength > 0 || isEmpty && method != http.MethodGet && method != http.MethodHead {
		add("content-length", strconv.FormatInt(request.ContentLength, 10))
	}
	fields := types.FieldsFromList(entries)
	if fields.Tag() != abi.ResultOk {
		return nil, sandplug.Failf(sandplug.Invalid, "http.header", "a header is malformed, or only the host may set it")
	}
	outgoing, url := types.MakeOutgoingRequest(fields.Ok()), request.URL
	text := func(part string) string { return strings.ToValidUTF8(part, " ") }
	outcomes := []uint8{
		outgoing.SetMethod(types.MakeMethodOther(text(method))).Tag(),
		outgoing.SetScheme(abi.Some(types.MakeSchemeOther(text(url.Scheme)))).Tag(),
		outgoing.SetAuthority(abi.Some(text(url.Host))).Tag(),
		outgoing.SetPathWithQuery(abi.Some(text(url.RequestURI()))).Tag(),
	}
	if slices.Contains(outcomes, abi.ResultErr) || url.Scheme != "http" && url.Scheme != "https" {
		outgoing.Drop()
		return nil, sandplug.Failf(sandplug.Invalid, "http.url", "give a method and a whole URL, such as https://example.com/")
	}
	return outgoing, nil
}

// write fails only if content does. If the body is not taken, the response says why.
func write(body *types.OutgoingBody, content io.Reader) error {
	stream, buffer := body.Write().Ok(), make([]byte, writeBytes)
	var err error
	for content != nil && err == nil {
		var count int
		count, err = content.Read(buffer)
		if count > 0 && stream.BlockingWriteAndFlush(buffer[:count]).Tag() != abi.ResultOk {
			break
		}
	}
	stream.Drop()
	if err != nil && !errors.Is(err, io.EOF) {
		body.Drop()
		return err
	}
	types.OutgoingBodyFinish(body, abi.None[*types.Fields]())
	return nil
}

func response(incoming *types.IncomingResponse, request *http.Request) *http.Response {
	defer incoming.Drop()
	fields, header := incoming.Headers(), http.Header{}
	for _, entry := range fields.Entries() {
		header.Add(entry.F0, string(entry.F1))
	}
	fields.Drop()
	length, err := strconv.ParseInt(header.Get("content-length"), 10, 64)
	if err != nil {
		length = -1
	}
	status, body := int(incoming.Status()), incoming.Consume().Ok()
	content := &reader{body.Stream().Ok(), body}
	// The collector may come to the two handles in either order, and only one is allowed.
	abi.AddCleanup(content, func(forgotten reader) { forgotten.Close() }, *content)
	return &http.Response{
		Status:     fmt.Sprint(status, " ", http.StatusText(status)),
		StatusCode: status,
		Proto:      "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header:        header,
		Body:          content,
		ContentLength: length,
		Request:       request,
	}
}

type reader struct {
	stream *streams.InputStream
	body   *types.IncomingBody
}

func (r *reader) Read(buffer []byte) (int, error) {
	for r.stream != nil {
		chunk := r.stream.BlockingRead(uint64(len(buffer)))
		switch {
		case chunk.Tag() != abi.ResultOk && chunk.Err().Tag() == streams.StreamError_Closed:
			return 0, io.EOF
		case chunk.Tag() != abi.ResultOk:
			return 0, sandplug.HTTPFailure()
		case len(chunk.Ok()) > 0 || len(buffer) == 0:
			return copy(buffer, chunk.Ok()), nil
		}
	}
	return 0, fs.ErrClosed
}

func (r *reader) Close() error {
	if r.stream != nil {
		r.stream.Drop()
		r.body.Drop()
		r.stream = nil
	}
	return nil
}
