package credential

const (
	privateKey Kind = "private key"
	cardNumber Kind = "payment card number"
)

// syntax is the structure of the text after a format's marker.
type syntax uint8

const (
	tokenSyntax    syntax = iota // the body
	labelledSyntax               // label separators, then the body
	pemSyntax                    // optional header lines, then base64 lines
	puttySyntax                  // a line count, then base64 lines
)

// format describes a credential as a literal marker and the body that follows it.
type format struct {
	kind       Kind
	markers    []string
	syntax     syntax
	body       charset
	minLength  int     // minimum body length
	maxLength  int     // maximum body length; 0 means no limit
	leadLength int     // the number of body characters before the marker
	notAfter   charset // characters that must not precede an ambiguous marker
}

var formats = []format{
	{kind: privateKey, markers: []string{"PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", "PRIVATE KEY ----", "PRIVATE+KEY-----", "PRIVATE+KEY+BLOCK-----"}, syntax: pemSyntax},
	{kind: privateKey, markers: []string{"Private-Lines:"}, syntax: puttySyntax},
	{kind: privateKey, markers: []string{"AGE-SECRET-KEY-1", "AGE-SECRET-KEY-PQ-1"}, body: upper | digit, minLength: 58},

	{kind: "AWS access key", markers: []string{"AKIA"}, body: upper | digit, minLength: 16, maxLength: 16},
	{kind: "AWS access key", markers: []string{"ASIA", "ABIA", "ACCA"}, body: upper | digit, minLength: 16, maxLength: 16, notAfter: alphanumeric},
	{kind: "AWS secret key", markers: []string{
		"secret_access_key", "SECRET_ACCESS_KEY", "secret-access-key", "SecretAccessKey", "secretAccessKey",
		"secret access key", "Secret access key", "Secret Access Key", "aws_secret_key", "AWS_SECRET_KEY",
	}, syntax: labelledSyntax, body: base64Std, minLength: 40, maxLength: 40},
	{kind: "Google API key", markers: []string{"AIzaSy"}, body: base64URL, minLength: 33},
	{kind: "Google API key", markers: []string{"AIza"}, body: base64URL, minLength: 35, maxLength: 35, notAfter: alphanumeric},
	{kind: "Google OAuth token", markers: []string{"ya29."}, body: base64URL | dot, minLength: 30},
	{kind: "Google OAuth token", markers: []string{"1//0"}, body: base64URL, minLength: 40, notAfter: base64Std},
	{kind: "Google OAuth client secret", markers: []string{"GOCSPX-"}, body: base64URL, minLength: 28},
	{kind: "Azure storage key", markers: []string{"AccountKey", "accountKey", "account_key", "ACCOUNT_KEY", "account-key", "STORAGE_KEY"}, syntax: labelledSyntax, body: base64Std, minLength: 86, maxLength: 86},
	{kind: "Azure storage key", markers: []string{"+ASt"}, body: base64Std, leadLength: 76, minLength: 6, maxLength: 6},
	{kind: "Azure client secret", markers: []string{"7Q~", "8Q~"}, body: base64URL | dot | tilde, leadLength: 3, minLength: 31, maxLength: 35, notAfter: alphanumeric},
	{kind: "DigitalOcean token", markers: []string{"dop_v1_", "doo_v1_", "dor_v1_"}, body: lower | digit, minLength: 64},

	{kind: "Sentinel API key", markers: []string{"sentinel_key_"}, body: upper | digit, minLength: 26},

	{kind: "GitHub token", markers: []string{"ghp_", "gho_", "ghu_", "ghs_", "ghr_"}, body: alphanumeric, minLength: 36},
	{kind: "GitHub token", markers: []string{"github_pat_"}, body: word, minLength: 82},
	{kind: "GitLab token", markers: []string{
		"glpat-", "gldt-", "glrt-", "glrtr-", "glcbt-", "glptt-", "glft-", "glimt-", "glagent-", "gloas-", "glsoat-", "glffct-", "GR1348941",
	}, body: base64URL, minLength: 20},
	{kind: "npm token", markers: []string{"npm_"}, body: alphanumeric, minLength: 36, maxLength: 36},
	{kind: "PyPI token", markers: []string{"pypi-AgEIcHlwaS5vcmc", "pypi-AgENdGVzdC5weXBpLm9yZw"}, body: base64URL, minLength: 50},
	{kind: "Docker Hub token", markers: []string{"dckr_pat_", "dckr_oat_"}, body: base64URL, minLength: 27},

	{kind: "Slack token", markers: []string{"xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxo-", "xoxe-", "xoxc-", "xapp-1-"}, body: alphanumeric | dash, minLength: 24},
	{kind: "Slack webhook URL", markers: []string{"hooks.slack.com/services/", "hooks.slack.com/workflows/", "hooks.slack.com/triggers/"}, body: base64Std, minLength: 43},
	{kind: "Stripe key", markers: []string{"sk_live_", "rk_live_"}, body: alphanumeric, minLength: 24},
	{kind: "Stripe key", markers: []string{"sk_test_", "rk_test_", "whsec_"}, body: alphanumeric, minLength: 24, notAfter: letter},
	{kind: "OpenAI API key", markers: []string{"T3BlbkFJ"}, body: base64URL, leadLength: 20, minLength: 20},
	{kind: "OpenAI API key", markers: []string{"sk-proj-", "sk-svcacct-", "sk-admin-"}, body: base64URL, minLength: 48, notAfter: letter},
	{kind: "Anthropic API key", markers: []string{"sk-ant-"}, body: base64URL, minLength: 40},
	{kind: "Hugging Face token", markers: []string{"hf_", "api_org_"}, body: alphanumeric, minLength: 34, maxLength: 34, notAfter: alphanumeric},
	{kind: "SendGrid API key", markers: []string{"SG."}, body: base64URL | dot, minLength: 66, maxLength: 67, notAfter: alphanumeric},
}

const (
	maxLabelSeparatorLength = 24
	sampleLength            = 64 // bytes checked for a placeholder in a body without a maxLength
)

// match reports whether the marker text[start:end] is part of a credential.
func (f *format) match(text []byte, start, end int) bool {
	switch f.syntax {
	case pemSyntax:
		return matchPEMBody(text, start, end)
	case puttySyntax:
		return matchPuTTYBody(text, end)
	case labelledSyntax:
		bodyStart := end + labelSeparator.countRun(text, end, maxLabelSeparatorLength)
		// A plus sign is either a form-encoded space or the first character of the body.
		return bodyStart > end && f.matchBody(text, start, bodyStart) ||
			text[bodyStart-1] == '+' && f.matchBody(text, start, bodyStart-1)
	default:
		return f.matchBody(text, start, end)
	}
}

func (f *format) matchBody(text []byte, markerStart, bodyStart int) bool {
	start := markerStart - f.leadLength
	if !f.body.containsAt(text, bodyStart+f.minLength-1) || f.notAfter.precedes(text, start) ||
		f.body.countRun(text, start, f.leadLength) < f.leadLength {
		return false
	}
	length := f.body.countRun(text, bodyStart, max(f.minLength, f.maxLength+1, sampleLength))
	end := bodyStart + length
	if length < f.minLength || f.maxLength > 0 && (length > f.maxLength || alphanumeric.containsAt(text, end)) {
		return false
	}
	return !isPlaceholder(text[bodyStart:end])
}

// isPlaceholder reports whether body has a run of x, is mostly one repeated character, or is a phrase such as
// "your-token-here".
func isPlaceholder(body []byte) bool {
	const minMaskLength, minPhraseSeparators = 6, 2
	var seen charset
	runLength, separatorCount := 0, 0
	for index, character := range body {
		if index == 0 || character != body[index-1] {
			runLength = 0
		}
		runLength++
		if runLength > len(body)/2 || runLength >= minMaskLength && (character == 'x' || character == 'X') {
			return true
		}
		seen |= charsetsByByte[character]
		if charsetsByByte[character]&(dash|underscore|dot) != 0 {
			separatorCount++
		}
	}
	return separatorCount >= minPhraseSeparators && seen&digit == 0 && seen&letter != letter
}
