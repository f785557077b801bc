package llmusage

import "bytes"

const (
	byteOrderMark = "\uFEFF"
	dataPrefix    = "data:"
	// doneMarker is the data of the last event of a Chat Completions stream.
	doneMarker = "[DONE]"
)

// lineState is the position within a line of an event stream.
type lineState struct {
	prefix    shortText // the first bytes of the line
	isData    bool      // the line is a data field, and its name has been consumed
	followsCR bool      // the previous byte was a CR, so an LF does not end another line
}

func (p *Parser) parseEventStream(data []byte) {
	for len(data) > 0 && !p.isDone {
		if p.line.followsCR {
			p.line.followsCR = false
			data = bytes.TrimPrefix(data, []byte("\n"))
			continue
		}
		end := bytes.IndexAny(data, "\r\n")
		if end < 0 {
			p.parseLinePart(data)
			return
		}
		p.parseLinePart(data[:end])
		if p.line.prefix.length == 0 || p.object.state == scanComplete {
			p.object = objectScanner{}
		}
		p.line = lineState{followsCR: data[end] == '\r'}
		data = data[end+1:]
	}
}

// parseLinePart consumes bytes of the current line. part contains no line ending.
func (p *Parser) parseLinePart(part []byte) {
	consumedLength := p.line.prefix.length
	p.line.prefix.appendBytes(part)
	value, isData := bytes.CutPrefix(bytes.TrimPrefix(p.line.prefix.getBytes(), []byte(byteOrderMark)), []byte(dataPrefix))
	if !isData {
		return
	}
	if !p.line.isData {
		p.line.isData = true
		part = part[p.line.prefix.length-len(value)-consumedLength:]
	}
	if bytes.HasPrefix(bytes.TrimPrefix(value, []byte(" ")), []byte(doneMarker)) {
		p.isDone = true
	} else if p.object.scanBytes(part) {
		p.applyEvent(&p.object)
	}
}

// applyEvent records the usage in the complete JSON object of one event.
func (p *Parser) applyEvent(event *objectScanner) {
	reported := &event.topLevelUsage
	isLastUsage := event.hasEmptyChoices // the usage chunk of Chat Completions
	switch string(event.eventType.getBytes()) {
	case "message_start": // its output_tokens precedes the output
		p.usage.mergeCounts(&event.nestedUsage)
		return
	case "message_delta":
		isLastUsage = true
	case "message_stop":
		p.isDone = true
	case "response.completed", "response.incomplete", "response.failed":
		reported, p.isDone = &event.nestedUsage, true
	}
	p.usage.mergeCounts(reported)
	if reported.hasCount {
		p.coversOutput, p.isFinal = true, isLastUsage
	}
}
