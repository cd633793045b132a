"""The rules that inspect a change for findings: whatever casts doubt on a passed check, or should not be applied."""
