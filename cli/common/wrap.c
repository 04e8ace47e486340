#include "wrap.h"

#include <stdio.h>
#include <string.h>

void print_tame(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        putchar(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?');
}

void print_wrapped(int indent, int width, const char *text)
{
    for (int column = indent; *text; text += *text == ' ') {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > width)
            column = printf("\n%*s", indent, "") - 1;
        else if (column > indent)
            column += printf(" ");
        print_tame(text, (size_t)length);
        column += length;
        text += length;
    }
    putchar('\n');
}
