autocmd BufNewFile,BufRead *.nesal setfiletype nesal
