<abi-corpus version='2.1' architecture='elf-amd-x86_64' soname='libcpumoe.so.0'>
  <elf-function-symbols>
    <elf-symbol name='cpumoe_context_create' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_context_describe' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_context_destroy' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_expert_product' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_format_at' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_format_describe' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_forward' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_isa_at' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_linear' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_linear_preferred' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_measure' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_model_close' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_model_describe' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_model_layer' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_model_matrix' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_model_open' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_quantize_q8_k' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_route' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_submit' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_version' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_wait' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_workspace_create' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_workspace_describe' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='cpumoe_workspace_destroy' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='src/dispatch/ladder.c' language='LANG_C11'>
    <type-decl name='char' size-in-bits='8' id='type-id-1'/>
    <typedef-decl name='size_t' type-id='type-id-2' id='type-id-3'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='type-id-2'/>
    <qualified-type-def type-id='type-id-1' const='yes' id='type-id-4'/>
    <pointer-type-def type-id='type-id-4' size-in-bits='64' id='type-id-5'/>
    <pointer-type-def type-id='type-id-5' size-in-bits='64' id='type-id-6'/>
    <function-decl name='cpumoe_isa_at' mangled-name='cpumoe_isa_at' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_isa_at'>
      <parameter type-id='type-id-3' name='index'/>
      <parameter type-id='type-id-6' name='missing'/>
      <return type-id='type-id-5'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/format/format.c' language='LANG_C11'>
    <enum-decl name='cpumoe_format' id='type-id-7'>
      <underlying-type type-id='type-id-8'/>
      <enumerator name='CPUMOE_F32' value='0'/>
      <enumerator name='CPUMOE_F16' value='1'/>
      <enumerator name='CPUMOE_Q4_0' value='2'/>
      <enumerator name='CPUMOE_Q4_1' value='3'/>
      <enumerator name='CPUMOE_Q5_0' value='6'/>
      <enumerator name='CPUMOE_Q5_1' value='7'/>
      <enumerator name='CPUMOE_Q8_0' value='8'/>
      <enumerator name='CPUMOE_Q2_K' value='10'/>
      <enumerator name='CPUMOE_Q3_K' value='11'/>
      <enumerator name='CPUMOE_Q4_K' value='12'/>
      <enumerator name='CPUMOE_Q5_K' value='13'/>
      <enumerator name='CPUMOE_Q6_K' value='14'/>
      <enumerator name='CPUMOE_IQ2_XXS' value='16'/>
      <enumerator name='CPUMOE_IQ2_XS' value='17'/>
      <enumerator name='CPUMOE_IQ3_XXS' value='18'/>
      <enumerator name='CPUMOE_IQ1_S' value='19'/>
      <enumerator name='CPUMOE_IQ4_NL' value='20'/>
      <enumerator name='CPUMOE_IQ3_S' value='21'/>
      <enumerator name='CPUMOE_IQ2_S' value='22'/>
      <enumerator name='CPUMOE_IQ4_XS' value='23'/>
      <enumerator name='CPUMOE_IQ1_M' value='29'/>
      <enumerator name='CPUMOE_BF16' value='30'/>
      <enumerator name='CPUMOE_TQ1_0' value='34'/>
      <enumerator name='CPUMOE_TQ2_0' value='35'/>
      <enumerator name='CPUMOE_MXFP4' value='39'/>
      <enumerator name='CPUMOE_NVFP4' value='40'/>
      <enumerator name='CPUMOE_Q1_0' value='41'/>
      <enumerator name='CPUMOE_Q2_0' value='42'/>
      <enumerator name='CPUMOE_MXFP4_PLANAR' value='256'/>
      <enumerator name='CPUMOE_NVFP4_PLANAR' value='257'/>
      <enumerator name='CPUMOE_INT4' value='258'/>
      <enumerator name='CPUMOE_GPTQ' value='259'/>
      <enumerator name='CPUMOE_FP8' value='260'/>
      <enumerator name='CPUMOE_FORMAT_RESERVED' value='2147483647'/>
    </enum-decl>
    <class-decl name='cpumoe_format_info' size-in-bits='256' is-struct='yes' visibility='default' id='type-id-9'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='format' type-id='type-id-10' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='block_weights' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='block_bytes' type-id='type-id-3' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='cpumoe_format' type-id='type-id-7' id='type-id-10'/>
    <typedef-decl name='cpumoe_format_info' type-id='type-id-9' id='type-id-11'/>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='type-id-8'/>
    <qualified-type-def type-id='type-id-11' const='yes' id='type-id-12'/>
    <pointer-type-def type-id='type-id-12' size-in-bits='64' id='type-id-13'/>
    <function-decl name='cpumoe_format_at' mangled-name='cpumoe_format_at' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_format_at'>
      <parameter type-id='type-id-3' name='index'/>
      <return type-id='type-id-13'/>
    </function-decl>
    <function-decl name='cpumoe_format_describe' mangled-name='cpumoe_format_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_format_describe'>
      <parameter type-id='type-id-10' name='format'/>
      <return type-id='type-id-13'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/format/grids.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='type-id-14' size-in-bits='8192' id='type-id-15'>
      <subrange length='1024' type-id='type-id-2' id='type-id-16'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-14' size-in-bits='131072' id='type-id-17'>
      <subrange length='16384' type-id='type-id-2' id='type-id-18'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-14' size-in-bits='16384' id='type-id-19'>
      <subrange length='2048' type-id='type-id-2' id='type-id-20'/>
    </array-type-def>
    <array-type-def dimensions='2' type-id='type-id-14' size-in-bits='16384' id='type-id-21'>
      <subrange length='2' type-id='type-id-2' id='type-id-22'/>
      <subrange length='1024' type-id='type-id-2' id='type-id-16'/>
    </array-type-def>
    <array-type-def dimensions='2' type-id='type-id-14' size-in-bits='32768' id='type-id-23'>
      <subrange length='2' type-id='type-id-2' id='type-id-22'/>
      <subrange length='2048' type-id='type-id-2' id='type-id-20'/>
    </array-type-def>
    <array-type-def dimensions='2' type-id='type-id-14' size-in-bits='4096' id='type-id-24'>
      <subrange length='2' type-id='type-id-2' id='type-id-22'/>
      <subrange length='256' type-id='type-id-2' id='type-id-25'/>
    </array-type-def>
    <array-type-def dimensions='2' type-id='type-id-14' size-in-bits='8192' id='type-id-26'>
      <subrange length='2' type-id='type-id-2' id='type-id-22'/>
      <subrange length='512' type-id='type-id-2' id='type-id-27'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-14' size-in-bits='32768' id='type-id-28'>
      <subrange length='4096' type-id='type-id-2' id='type-id-29'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-14' size-in-bits='65536' id='type-id-30'>
      <subrange length='8192' type-id='type-id-2' id='type-id-31'/>
    </array-type-def>
    <typedef-decl name='__uint8_t' type-id='type-id-32' id='type-id-33'/>
    <typedef-decl name='uint8_t' type-id='type-id-33' id='type-id-34'/>
    <type-decl name='unsigned char' size-in-bits='8' id='type-id-32'/>
    <qualified-type-def type-id='type-id-34' const='yes' id='type-id-14'/>
    <var-decl name='cm_iq1_s_levels' type-id='type-id-17' visibility='default'/>
    <var-decl name='cm_iq1_s_planes' type-id='type-id-23' visibility='default'/>
    <var-decl name='cm_iq2_xxs_levels' type-id='type-id-19' visibility='default'/>
    <var-decl name='cm_iq2_xxs_planes' type-id='type-id-24' visibility='default'/>
    <var-decl name='cm_iq2_xs_levels' type-id='type-id-28' visibility='default'/>
    <var-decl name='cm_iq2_xs_planes' type-id='type-id-26' visibility='default'/>
    <var-decl name='cm_iq2_s_levels' type-id='type-id-30' visibility='default'/>
    <var-decl name='cm_iq2_s_planes' type-id='type-id-21' visibility='default'/>
    <var-decl name='cm_iq3_xxs_levels' type-id='type-id-15' visibility='default'/>
    <var-decl name='cm_iq3_xxs_planes' type-id='type-id-24' visibility='default'/>
    <var-decl name='cm_iq3_s_levels' type-id='type-id-19' visibility='default'/>
    <var-decl name='cm_iq3_s_planes' type-id='type-id-26' visibility='default'/>
  </abi-instr>
  <abi-instr address-size='64' path='src/layer/call.c' language='LANG_C11'>
    <type-decl name='bool' size-in-bits='8' id='type-id-35'/>
    <array-type-def dimensions='1' type-id='type-id-35' size-in-bits='16' id='type-id-36'>
      <subrange length='2' type-id='type-id-2' id='type-id-22'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='type-id-1' size-in-bits='4096' id='type-id-37'>
      <subrange length='512' type-id='type-id-2' id='type-id-27'/>
    </array-type-def>
    <enum-decl name='cpumoe_activation' id='type-id-38'>
      <underlying-type type-id='type-id-8'/>
      <enumerator name='CPUMOE_SILU' value='0'/>
      <enumerator name='CPUMOE_GELU' value='1'/>
      <enumerator name='CPUMOE_GELU_TANH' value='2'/>
      <enumerator name='CPUMOE_RELU' value='3'/>
      <enumerator name='CPUMOE_RELU_SQUARED' value='4'/>
      <enumerator name='CPUMOE_SWIGLU_OAI' value='5'/>
    </enum-decl>
    <enum-decl name='cpumoe_scoring' id='type-id-39'>
      <underlying-type type-id='type-id-8'/>
      <enumerator name='CPUMOE_SOFTMAX' value='0'/>
      <enumerator name='CPUMOE_SIGMOID' value='1'/>
      <enumerator name='CPUMOE_SQRT_SOFTPLUS' value='2'/>
    </enum-decl>
    <enum-decl name='cpumoe_status' id='type-id-40'>
      <underlying-type type-id='type-id-8'/>
      <enumerator name='CPUMOE_OK' value='0'/>
      <enumerator name='CPUMOE_BAD_ARGUMENT' value='1'/>
      <enumerator name='CPUMOE_UNSUPPORTED' value='2'/>
      <enumerator name='CPUMOE_BAD_FILE' value='3'/>
      <enumerator name='CPUMOE_OUT_OF_MEMORY' value='4'/>
      <enumerator name='CPUMOE_SYSTEM_ERROR' value='5'/>
      <enumerator name='CPUMOE_NOT_FOUND' value='6'/>
    </enum-decl>
    <type-decl name='float' size-in-bits='32' id='type-id-41'/>
    <type-decl name='int' size-in-bits='32' id='type-id-42'/>
    <class-decl name='cpumoe_batch' size-in-bits='768' is-struct='yes' visibility='default' id='type-id-43'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tokens' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='input' type-id='type-id-44' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='input_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='output' type-id='type-id-44' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='output_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='input_format' type-id='type-id-10' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='416'>
        <var-decl name='output_format' type-id='type-id-10' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='slots' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='ids' type-id='type-id-45' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='ids_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='weights' type-id='type-id-46' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='weights_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='cpumoe_error' size-in-bits='4096' is-struct='yes' visibility='default' id='type-id-47'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='message' type-id='type-id-37' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='cpumoe_layer' size-in-bits='1216' is-struct='yes' visibility='default' id='type-id-48'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='experts' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='gate' type-id='type-id-49' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='up' type-id='type-id-49' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='down' type-id='type-id-49' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='activation' type-id='type-id-50' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='clamp' type-id='type-id-41' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='shared_gate' type-id='type-id-49' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='shared_up' type-id='type-id-49' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='shared_down' type-id='type-id-49' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='shared_router' type-id='type-id-49' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='shared_clamp' type-id='type-id-41' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='672'>
        <var-decl name='scoring' type-id='type-id-51' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='router' type-id='type-id-49' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='top_k' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='selection_bias' type-id='type-id-46' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='groups' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='top_groups' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='route_scale' type-id='type-id-41' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1056'>
        <var-decl name='renormalize' type-id='type-id-35' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1064'>
        <var-decl name='weight_inputs' type-id='type-id-35' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1072'>
        <var-decl name='read_ahead' type-id='type-id-35' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1080'>
        <var-decl name='interleaved' type-id='type-id-35' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='first_expert' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='held_experts' type-id='type-id-3' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='cpumoe_matrix' size-in-bits='1472' is-struct='yes' visibility='default' id='type-id-52'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='rows' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='columns' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='format' type-id='type-id-10' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='bias_format' type-id='type-id-10' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='data' type-id='type-id-44' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='row_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='expert_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='expert_data' type-id='type-id-53' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='bias' type-id='type-id-44' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='bias_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='scale' type-id='type-id-46' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='group_scales' type-id='type-id-54' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='group_zeros' type-id='type-id-54' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='group_columns' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='group_rows' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='group_scale_format' type-id='type-id-10' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1376'>
        <var-decl name='zeros_less_one' type-id='type-id-35' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1384'>
        <var-decl name='transposed' type-id='type-id-35' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1392'>
        <var-decl name='reserved' type-id='type-id-36' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='column_order' type-id='type-id-55' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='cpumoe_plane' size-in-bits='256' is-struct='yes' visibility='default' id='type-id-56'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='data' type-id='type-id-44' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='row_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='expert_stride' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='expert_data' type-id='type-id-53' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int32_t' type-id='type-id-42' id='type-id-57'/>
    <typedef-decl name='__uint32_t' type-id='type-id-58' id='type-id-59'/>
    <typedef-decl name='cpumoe_activation' type-id='type-id-38' id='type-id-50'/>
    <typedef-decl name='cpumoe_batch' type-id='type-id-43' id='type-id-60'/>
    <typedef-decl name='cpumoe_error' type-id='type-id-47' id='type-id-61'/>
    <typedef-decl name='cpumoe_layer' type-id='type-id-48' id='type-id-62'/>
    <typedef-decl name='cpumoe_matrix' type-id='type-id-52' id='type-id-63'/>
    <typedef-decl name='cpumoe_plane' type-id='type-id-56' id='type-id-54'/>
    <typedef-decl name='cpumoe_scoring' type-id='type-id-39' id='type-id-51'/>
    <typedef-decl name='cpumoe_status' type-id='type-id-40' id='type-id-64'/>
    <typedef-decl name='cpumoe_workspace' type-id='type-id-65' id='type-id-66'/>
    <typedef-decl name='int32_t' type-id='type-id-57' id='type-id-67'/>
    <typedef-decl name='uint32_t' type-id='type-id-59' id='type-id-68'/>
    <type-decl name='unsigned int' size-in-bits='32' id='type-id-58'/>
    <qualified-type-def type-id='type-id-60' const='yes' id='type-id-69'/>
    <pointer-type-def type-id='type-id-69' size-in-bits='64' id='type-id-70'/>
    <qualified-type-def type-id='type-id-62' const='yes' id='type-id-71'/>
    <pointer-type-def type-id='type-id-71' size-in-bits='64' id='type-id-72'/>
    <qualified-type-def type-id='type-id-63' const='yes' id='type-id-73'/>
    <pointer-type-def type-id='type-id-73' size-in-bits='64' id='type-id-49'/>
    <qualified-type-def type-id='type-id-41' const='yes' id='type-id-74'/>
    <pointer-type-def type-id='type-id-74' size-in-bits='64' id='type-id-46'/>
    <qualified-type-def type-id='type-id-67' const='yes' id='type-id-75'/>
    <pointer-type-def type-id='type-id-75' size-in-bits='64' id='type-id-45'/>
    <qualified-type-def type-id='type-id-68' const='yes' id='type-id-76'/>
    <pointer-type-def type-id='type-id-76' size-in-bits='64' id='type-id-55'/>
    <pointer-type-def type-id='type-id-61' size-in-bits='64' id='type-id-77'/>
    <pointer-type-def type-id='type-id-66' size-in-bits='64' id='type-id-78'/>
    <pointer-type-def type-id='type-id-79' size-in-bits='64' id='type-id-44'/>
    <qualified-type-def type-id='type-id-44' const='yes' id='type-id-80'/>
    <pointer-type-def type-id='type-id-80' size-in-bits='64' id='type-id-53'/>
    <type-decl name='void' id='type-id-79'/>
    <function-decl name='cpumoe_forward' mangled-name='cpumoe_forward' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_forward'>
      <parameter type-id='type-id-78' name='workspace'/>
      <parameter type-id='type-id-72' name='layer'/>
      <parameter type-id='type-id-70' name='batch'/>
      <parameter type-id='type-id-77' name='error'/>
      <return type-id='type-id-64'/>
    </function-decl>
    <function-decl name='cpumoe_submit' mangled-name='cpumoe_submit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_submit'>
      <parameter type-id='type-id-78' name='workspace'/>
      <parameter type-id='type-id-72' name='layer'/>
      <parameter type-id='type-id-70' name='batch'/>
      <parameter type-id='type-id-77' name='error'/>
      <return type-id='type-id-64'/>
    </function-decl>
    <function-decl name='cpumoe_wait' mangled-name='cpumoe_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_wait'>
      <parameter type-id='type-id-78' name='workspace'/>
      <parameter type-id='type-id-77' name='error'/>
      <return type-id='type-id-64'/>
    </function-decl>
    <class-decl name='cpumoe_workspace' is-struct='yes' visibility='default' is-declaration-only='yes' id='type-id-65'/>
  </abi-instr>
  <abi-instr address-size='64' path='src/layer/products.c' language='LANG_C11'>
    <typedef-decl name='cpumoe_context' type-id='type-id-81' id='type-id-82'/>
    <qualified-type-def type-id='type-id-82' const='yes' id='type-id-83'/>
    <pointer-type-def type-id='type-id-83' size-in-bits='64' id='type-id-84'/>
    <function-decl name='cpumoe_linear' mangled-name='cpumoe_linear' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_linear'>
      <parameter type-id='type-id-78' name='workspace'/>
      <parameter type-id='type-id-49' name='weights'/>
      <parameter type-id='type-id-70' name='given'/>
      <parameter type-id='type-id-77' name='error'/>
      <return type-id='type-id-64'/>
    </function-decl>
    <function-decl name='cpumoe_expert_product' mangled-name='cpumoe_expert_product' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_expert_product'>
      <parameter type-id='type-id-78' name='workspace'/>
      <parameter type-id='type-id-49' name='weights'/>
      <parameter type-id='type-id-3' name='experts'/>
      <parameter type-id='type-id-70' name='given'/>
      <parameter type-id='type-id-35' name='input_per_slot'/>
      <parameter type-id='type-id-77' name='error'/>
      <return type-id='type-id-64'/>
    </function-decl>
    <function-decl name='cpumoe_linear_preferred' mangled-name='cpumoe_linear_preferred' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_linear_preferred'>
      <parameter type-id='type-id-84' name='context'/>
      <parameter type-id='type-id-49' name='weights'/>
      <parameter type-id='type-id-3' name='tokens'/>
      <parameter type-id='type-id-6' name='reason'/>
      <return type-id='type-id-35'/>
    </function-decl>
    <function-decl name='cpumoe_quantize_q8_k' mangled-name='cpumoe_quantize_q8_k' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_quantize_q8_k'>
      <parameter type-id='type-id-84' name='context'/>
      <parameter type-id='type-id-46' name='values'/>
      <parameter type-id='type-id-3' name='count'/>
      <parameter type-id='type-id-44' name='blocks'/>
      <parameter type-id='type-id-77' name='error'/>
      <return type-id='type-id-64'/>
    </function-decl>
    <class-decl name='cpumoe_context' is-struct='yes' visibility='default' is-declaration-only='yes' id='type-id-81'/>
  </abi-instr>
  <abi-instr address-size='64' path='src/layer/router.c' language='LANG_C11'>
    <pointer-type-def type-id='type-id-41' size-in-bits='64' id='type-id-85'/>
    <pointer-type-def type-id='type-id-67' size-in-bits='64' id='type-id-86'/>
    <function-decl name='cpumoe_route' mangled-name='cpumoe_route' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_route'>
      <parameter type-id='type-id-78' name='workspace'/>
      <parameter type-id='type-id-72' name='given_layer'/>
      <parameter type-id='type-id-70' name='given_batch'/>
      <parameter type-id='type-id-86' name='ids'/>
      <parameter type-id='type-id-85' name='weights'/>
      <parameter type-id='type-id-77' name='error'/>
      <return type-id='type-id-64'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/model/model.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='type-id-35' size-in-bits='40' id='type-id-87'>
      <subrange length='5' type-id='type-id-2' id='type-id-88'/>
    </array-type-def>
    <enum-decl name='cpumoe_log_level' id='type-id-89'>
      <underlying-type type-id='type-id-8'/>
      <enumerator name='CPUMOE_LOG_WARNING' value='0'/>
      <enumerator name='CPUMOE_LOG_INFO' value='1'/>
      <enumerator name='CPUMOE_LOG_DEBUG' value='2'/>
    </enum-decl>
    <class-decl name='cpumoe_model_info' size-in-bits='256' is-struct='yes' visibility='default' id='type-id-90'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='architecture' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='layers' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='files' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='file_bytes' type-id='type-id-3' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='cpumoe_model_options' size-in-bits='384' is-struct='yes' visibility='default' id='type-id-91'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='log' type-id='type-id-92' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='log_user' type-id='type-id-44' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='first_expert' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='held_experts' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='huge_pages' type-id='type-id-35' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='328'>
        <var-decl name='numa' type-id='type-id-35' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='336'>
        <var-decl name='read_ahead' type-id='type-id-35' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='344'>
        <var-decl name='reserved' type-id='type-id-87' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='cpumoe_log_level' type-id='type-id-89' id='type-id-93'/>
    <typedef-decl name='cpumoe_model' type-id='type-id-94' id='type-id-95'/>
    <typedef-decl name='cpumoe_model_info' type-id='type-id-90' id='type-id-96'/>
    <typedef-decl name='cpumoe_model_options' type-id='type-id-91' id='type-id-97'/>
    <pointer-type-def type-id='type-id-72' size-in-bits='64' id='type-id-98'/>
    <pointer-type-def type-id='type-id-49' size-in-bits='64' id='type-id-99'/>
    <qualified-type-def type-id='type-id-95' const='yes' id='type-id-100'/>
    <pointer-type-def type-id='type-id-100' size-in-bits='64' id='type-id-101'/>
    <qualified-type-def type-id='type-id-96' const='yes' id='type-id-102'/>
    <pointer-type-def type-id='type-id-102' size-in-bits='64' id='type-id-103'/>
    <qualified-type-def type-id='type-id-97' const='yes' id='type-id-104'/>
    <pointer-type-def type-id='type-id-104' size-in-bits='64' id='type-id-105'/>
    <pointer-type-def type-id='type-id-95' size-in-bits='64' id='type-id-106'/>
    <pointer-type-def type-id='type-id-106' size-in-bits='64' id='type-id-107'/>
    <pointer-type-def type-id='type-id-108' size-in-bits='64' id='type-id-92'/>
    <function-decl name='cpumoe_model_open' mangled-name='cpumoe_model_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_model_open'>
      <parameter type-id='type-id-5' name='path'/>
      <parameter type-id='type-id-105' name='options'/>
      <parameter type-id='type-id-107' name='model'/>
      <parameter type-id='type-id-77' name='error'/>
      <return type-id='type-id-64'/>
    </function-decl>
    <function-decl name='cpumoe_model_close' mangled-name='cpumoe_model_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_model_close'>
      <parameter type-id='type-id-106' name='model'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <function-decl name='cpumoe_model_describe' mangled-name='cpumoe_model_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_model_describe'>
      <parameter type-id='type-id-101' name='model'/>
      <return type-id='type-id-103'/>
    </function-decl>
    <function-decl name='cpumoe_model_layer' mangled-name='cpumoe_model_layer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_model_layer'>
      <parameter type-id='type-id-101' name='model'/>
      <parameter type-id='type-id-3' name='index'/>
      <parameter type-id='type-id-98' name='layer'/>
      <parameter type-id='type-id-77' name='error'/>
      <return type-id='type-id-64'/>
    </function-decl>
    <function-decl name='cpumoe_model_matrix' mangled-name='cpumoe_model_matrix' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_model_matrix'>
      <parameter type-id='type-id-106' name='model'/>
      <parameter type-id='type-id-5' name='name'/>
      <parameter type-id='type-id-99' name='matrix'/>
      <parameter type-id='type-id-77' name='error'/>
      <return type-id='type-id-64'/>
    </function-decl>
    <class-decl name='cpumoe_model' is-struct='yes' visibility='default' is-declaration-only='yes' id='type-id-94'/>
    <function-type size-in-bits='64' id='type-id-108'>
      <parameter type-id='type-id-44'/>
      <parameter type-id='type-id-93'/>
      <parameter type-id='type-id-5'/>
      <return type-id='type-id-79'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='src/runtime/context.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='type-id-35' size-in-bits='48' id='type-id-109'>
      <subrange length='6' type-id='type-id-2' id='type-id-110'/>
    </array-type-def>
    <type-decl name='double' size-in-bits='64' id='type-id-111'/>
    <class-decl name='cpumoe_context_info' size-in-bits='512' is-struct='yes' visibility='default' id='type-id-112'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='isa' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='isa_reason' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='cpu' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='features' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='threads' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='threads_reason' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='cache_bytes' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='cpu_quota' type-id='type-id-111' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='cpumoe_options' size-in-bits='576' is-struct='yes' visibility='default' id='type-id-113'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='isa' type-id='type-id-5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='threads' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='parallel_for' type-id='type-id-114' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='parallel_for_user' type-id='type-id-44' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='log' type-id='type-id-92' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='log_user' type-id='type-id-44' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='linear_limit' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='amx' type-id='type-id-35' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='520'>
        <var-decl name='scalar_quantizers' type-id='type-id-35' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='528'>
        <var-decl name='reserved' type-id='type-id-109' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='cpumoe_context_info' type-id='type-id-112' id='type-id-115'/>
    <typedef-decl name='cpumoe_options' type-id='type-id-113' id='type-id-116'/>
    <typedef-decl name='cpumoe_parallel_for' type-id='type-id-117' id='type-id-114'/>
    <qualified-type-def type-id='type-id-115' const='yes' id='type-id-118'/>
    <pointer-type-def type-id='type-id-118' size-in-bits='64' id='type-id-119'/>
    <qualified-type-def type-id='type-id-116' const='yes' id='type-id-120'/>
    <pointer-type-def type-id='type-id-120' size-in-bits='64' id='type-id-121'/>
    <pointer-type-def type-id='type-id-82' size-in-bits='64' id='type-id-122'/>
    <pointer-type-def type-id='type-id-122' size-in-bits='64' id='type-id-123'/>
    <pointer-type-def type-id='type-id-124' size-in-bits='64' id='type-id-125'/>
    <pointer-type-def type-id='type-id-126' size-in-bits='64' id='type-id-117'/>
    <function-decl name='cpumoe_version' mangled-name='cpumoe_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_version'>
      <return type-id='type-id-5'/>
    </function-decl>
    <function-decl name='cpumoe_context_create' mangled-name='cpumoe_context_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_context_create'>
      <parameter type-id='type-id-121' name='options'/>
      <parameter type-id='type-id-123' name='context'/>
      <parameter type-id='type-id-77' name='error'/>
      <return type-id='type-id-64'/>
    </function-decl>
    <function-decl name='cpumoe_context_destroy' mangled-name='cpumoe_context_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_context_destroy'>
      <parameter type-id='type-id-122' name='context'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <function-decl name='cpumoe_context_describe' mangled-name='cpumoe_context_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_context_describe'>
      <parameter type-id='type-id-84' name='context'/>
      <return type-id='type-id-119'/>
    </function-decl>
    <function-type size-in-bits='64' id='type-id-124'>
      <parameter type-id='type-id-44'/>
      <parameter type-id='type-id-3'/>
      <return type-id='type-id-79'/>
    </function-type>
    <function-type size-in-bits='64' id='type-id-126'>
      <parameter type-id='type-id-44'/>
      <parameter type-id='type-id-3'/>
      <parameter type-id='type-id-125'/>
      <parameter type-id='type-id-44'/>
      <return type-id='type-id-79'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='src/runtime/limits.c' language='LANG_C11'>
    <enum-decl name='cpumoe_limit' id='type-id-127'>
      <underlying-type type-id='type-id-8'/>
      <enumerator name='CPUMOE_LIMIT_READ' value='0'/>
      <enumerator name='CPUMOE_LIMIT_INT8' value='1'/>
      <enumerator name='CPUMOE_LIMIT_F32' value='2'/>
      <enumerator name='CPUMOE_LIMIT_BF16' value='3'/>
    </enum-decl>
    <typedef-decl name='cpumoe_limit' type-id='type-id-127' id='type-id-128'/>
    <pointer-type-def type-id='type-id-111' size-in-bits='64' id='type-id-129'/>
    <function-decl name='cpumoe_measure' mangled-name='cpumoe_measure' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_measure'>
      <parameter type-id='type-id-78' name='workspace'/>
      <parameter type-id='type-id-128' name='limit'/>
      <parameter type-id='type-id-44' name='memory'/>
      <parameter type-id='type-id-3' name='bytes'/>
      <parameter type-id='type-id-129' name='per_second'/>
      <parameter type-id='type-id-77' name='error'/>
      <return type-id='type-id-64'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='src/runtime/workspace.c' language='LANG_C11'>
    <class-decl name='cpumoe_workspace_info' size-in-bits='128' is-struct='yes' visibility='default' id='type-id-130'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='bytes' type-id='type-id-3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='kernel' type-id='type-id-5' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='cpumoe_workspace_info' type-id='type-id-130' id='type-id-131'/>
    <qualified-type-def type-id='type-id-131' const='yes' id='type-id-132'/>
    <pointer-type-def type-id='type-id-132' size-in-bits='64' id='type-id-133'/>
    <pointer-type-def type-id='type-id-78' size-in-bits='64' id='type-id-134'/>
    <function-decl name='cpumoe_workspace_create' mangled-name='cpumoe_workspace_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_workspace_create'>
      <parameter type-id='type-id-122' name='context'/>
      <parameter type-id='type-id-134' name='workspace'/>
      <parameter type-id='type-id-77' name='error'/>
      <return type-id='type-id-64'/>
    </function-decl>
    <function-decl name='cpumoe_workspace_destroy' mangled-name='cpumoe_workspace_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_workspace_destroy'>
      <parameter type-id='type-id-78' name='workspace'/>
      <return type-id='type-id-79'/>
    </function-decl>
    <function-decl name='cpumoe_workspace_describe' mangled-name='cpumoe_workspace_describe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='cpumoe_workspace_describe'>
      <parameter type-id='type-id-78' name='workspace'/>
      <return type-id='type-id-133'/>
    </function-decl>
  </abi-instr>
</abi-corpus>
