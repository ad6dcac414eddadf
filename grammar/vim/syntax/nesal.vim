" Vim syntax for NeSAL.
if exists('b:current_syntax')
  finish
endif
scriptencoding utf-8

syntax keyword nesalKeyword import network data const let for in if then else and or not
syntax keyword nesalKeyword def property nextgroup=nesalFunction skipwhite
syntax keyword nesalBoolean true false
syntax match nesalFunction /\k\+/ contained
syntax match nesalKeyword /\<\%(from\|to\|as\)\ze\s*"/
syntax match nesalKeyword /\<record\ze\s\+\k\+\s*{/
syntax match nesalKeyword /\<with\ze\s\+\k\+\s*==\@!/
syntax match nesalKeyword /\%(:\s*\%(real\|int\)\s\+\)\@<=\%(from\|to\)\>/
syntax match nesalKeyword /\%(:\s*\%(real\|int\)\s\+from\>[^,]*\)\@<=\<to\>/
syntax match nesalType /\%(:\s*\)\@<=\%(real\|int\|bool\)\>/
syntax match nesalBuiltin /\<\%(abs\|relu\|sum\|max\|min\|argmax\|argmin\|len\|range\|concat\|reshape\|merge\|all\|any\|sqrt\|exp\|log\|sin\|cos\|tanh\|sigmoid\|softsign\|floor\|round\|sign\|softmax\|iterate\|scan\)\ze\s*(/
syntax match nesalOperator /<->\|<-\|->\|[<>=!]=\|[-+*\/@<>=←→↔∧∨¬≤≥≠]/
syntax match nesalNumber /\%(\<\d\+\.\?\d*\|\.\d\+\)\%([eE][-+]\?\d\+\)\?/
syntax match nesalString /"[^"]*"/
syntax match nesalComment /#.*/ contains=@Spell

highlight default link nesalKeyword Keyword
highlight default link nesalBoolean Boolean
highlight default link nesalFunction Function
highlight default link nesalType Type
highlight default link nesalBuiltin Function
highlight default link nesalOperator Operator
highlight default link nesalNumber Number
highlight default link nesalString String
highlight default link nesalComment Comment

let b:current_syntax = 'nesal'
