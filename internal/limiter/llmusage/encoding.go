package llmusage

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"iter"
	"net/http"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

// maxZstdWindowBytes is the largest window of the zstd content coding (RFC 9659).
const maxZstdWindowBytes = 8 << 20

var errUnknownCoding = errors.New("the Content-Encoding is not gzip, deflate, br or zstd")

// BodyParser is a [Parser] for a body that may have a Content-Encoding.
type BodyParser struct {
	parser *Parser
	// The decompressors read their input, so one runs as a coroutine that is resumed for each part of the
	// body. resume and stop are nil if the body is not compressed.
	resume    func() (struct{}, bool)
	stop      func()
	input     coroutineInput
	decodeErr error
}

// NewBodyParser returns a parser for the body of a response with header, or nil as [NewParser] does. The
// caller must call [BodyParser.Finish].
func NewBodyParser(header http.Header) *BodyParser {
	parser := NewParser(header.Get("Content-Type"))
	if parser == nil {
		return nil
	}
	p := &BodyParser{parser: parser}
	if coding := strings.ToLower(strings.Join(header["Content-Encoding"], ",")); coding != "" && coding != "identity" {
		p.resume, p.stop = iter.Pull(func(yield func(struct{}) bool) {
			p.input.yield = yield
			p.decodeErr = decodeBody(parserWriter{parser}, bufio.NewReader(&p.input), coding)
		})
	}
	return p
}

// Parse is [Parser.Parse]. It does not retain data.
func (p *BodyParser) Parse(data []byte) (isDone bool) {
	if p.resume == nil {
		return p.parser.Parse(data)
	}
	if !p.parser.isDone {
		p.input.pending = data
		p.resume()
	}
	return p.parser.isDone
}

// Finish releases the decompressor, and returns [Parser.Tokens]. It may be called more than once.
func (p *BodyParser) Finish(reachedEOF bool) (count int64, isComplete bool) {
	if p.stop != nil {
		p.stop()
	}
	return p.parser.Tokens(reachedEOF && p.decodeErr == nil)
}

// coroutineInput is a reader that suspends its coroutine while it has no data.
type coroutineInput struct {
	pending []byte
	yield   func(struct{}) bool
}

func (r *coroutineInput) Read(buffer []byte) (int, error) {
	for len(r.pending) == 0 {
		if !r.yield(struct{}{}) {
			return 0, io.EOF
		}
	}
	n := copy(buffer, r.pending)
	r.pending = r.pending[n:]
	return n, nil
}

type parserWriter struct{ parser *Parser }

func (w parserWriter) Write(data []byte) (int, error) {
	w.parser.Parse(data)
	return len(data), nil
}

// decodeBody copies body, which has the content coding, to output.
func decodeBody(output io.Writer, body *bufio.Reader, coding string) error {
	decoder, err := newDecoder(body, coding)
	if err != nil {
		return err
	}
	defer decoder.Close()
	_, err = io.Copy(output, decoder)
	return err
}

func newDecoder(body *bufio.Reader, coding string) (io.ReadCloser, error) {
	switch coding {
	case "gzip", "x-gzip":
		return gzip.NewReader(body)
	case "deflate":
		// Some servers omit the zlib wrapper (RFC 9110, 8.4.1.2), whose first byte has the method 8.
		if first, err := body.Peek(1); err == nil && first[0]&0x0f != 8 {
			return flate.NewReader(body), nil
		}
		return zlib.NewReader(body)
	case "br":
		return io.NopCloser(brotli.NewReader(body)), nil
	case "zstd":
		// With a concurrency of 1, the decoder reads body only on the calling goroutine.
		decoder, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindowBytes))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return nil, errUnknownCoding
}
