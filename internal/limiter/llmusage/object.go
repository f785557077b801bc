package llmusage

// shortText keeps the first bytes of a text. Every key, event type and valid count is shorter than its
// buffer.
type shortText struct {
	buffer [48]byte
	length int
}

func (t *shortText) appendBytes(data []byte) { t.length += copy(t.buffer[t.length:], data) }

func (t *shortText) getBytes() []byte { return t.buffer[:t.length] }

func (t *shortText) equals(text string) bool { return string(t.getBytes()) == text }

type scanState uint8

const (
	scanBeforeObject scanState = iota
	scanStructure
	scanString
	scanEscape
	scanComplete
	scanNotObject
)

// maxKeyDepth is the depth of the deepest key that is read, as in response.usage.total_tokens.
const maxKeyDepth = 3

// objectScanner reads one JSON object incrementally. It matches keys by their whole path from the root,
// so that a string or a tool call's arguments cannot supply usage. A decoder would buffer each string,
// whose length is unbounded.
type objectScanner struct {
	state        scanState
	depth        int
	keys         [maxKeyDepth + 1]shortText // the current key at each depth; empty in an array
	scalar       shortText                  // the latest string or literal
	isString     bool                       // scalar is a string
	previousByte byte                       // the latest byte outside a string, other than whitespace

	eventType       shortText
	hasEmptyChoices bool
	topLevelUsage   usage
	nestedUsage     usage // message.usage or response.usage
}

// scanBytes consumes data, and reports whether the object ends within it.
func (s *objectScanner) scanBytes(data []byte) bool {
	for i := 0; i < len(data) && s.state < scanComplete; i++ {
		switch c := data[i]; {
		case s.state == scanEscape:
			s.state = scanString
		case s.state == scanString:
			i += s.scanStringPart(data[i:])
		case c == ' ' || c == '\t' || c == '\r' || c == '\n':
		case s.state == scanStructure || c == '{':
			s.scanStructureByte(c)
			if s.state == scanComplete {
				return true
			}
		case c != byteOrderMark[0] && c != byteOrderMark[1] && c != byteOrderMark[2]:
			s.state = scanNotObject
		}
	}
	return false
}

// scanStringPart consumes data up to and including its first quote or backslash, and returns the index
// of that byte, or len(data).
func (s *objectScanner) scanStringPart(data []byte) int {
	for i, c := range data {
		switch c {
		case '"':
			s.scalar.appendBytes(data[:i])
			s.state = scanStructure
			return i
		case '\\':
			s.scalar.appendBytes(data[:i+1]) // a text with an escape sequence equals no known name
			s.state = scanEscape
			return i
		}
	}
	s.scalar.appendBytes(data)
	return len(data)
}

func (s *objectScanner) scanStructureByte(c byte) {
	s.state = scanStructure
	switch c {
	case '"':
		s.state, s.isString = scanString, true
	case ':':
		s.moveScalarToKey()
	case '{', '[':
		s.depth++
		s.moveScalarToKey() // clears the key, since no scalar precedes a bracket
	case ',':
		s.finishValue()
	case '}', ']':
		s.finishValue()
		if s.previousByte == '[' && s.depth == 2 && s.keys[1].equals("choices") {
			s.hasEmptyChoices = true
		}
		s.depth--
		if s.depth == 0 {
			s.state = scanComplete
		}
	default:
		s.scalar.appendBytes([]byte{c})
	}
	s.previousByte = c
}

func (s *objectScanner) moveScalarToKey() {
	if s.depth <= maxKeyDepth {
		s.keys[s.depth] = s.scalar
	}
	s.scalar.length, s.isString = 0, false
}

// finishValue records the scalar, if its path is that of the event type or of a token count.
func (s *objectScanner) finishValue() {
	switch {
	case s.depth == 1 && s.keys[1].equals("type"):
		s.eventType = s.scalar
	case s.depth == 2 && s.keys[1].equals("usage"):
		s.recordCount(&s.topLevelUsage)
	case s.depth == 3 && s.keys[2].equals("usage") && (s.keys[1].equals("message") || s.keys[1].equals("response")):
		s.recordCount(&s.nestedUsage)
	}
	s.scalar.length, s.isString = 0, false
}

func (s *objectScanner) recordCount(into *usage) {
	field := into.findCount(s.keys[s.depth].getBytes())
	if field == nil || s.scalar.equals("null") {
		return
	}
	count, ok := ParseCount(string(s.scalar.getBytes()))
	if !ok || s.isString || s.scalar.length == len(s.scalar.buffer) {
		into.hasInvalidCount = true
		return
	}
	*field, into.hasCount = max(*field, count), true
}
